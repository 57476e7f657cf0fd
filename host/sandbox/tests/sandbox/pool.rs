//! Several instances of a stateless plugin.

use flumewasm_sandbox::Chain;

use super::{TestSandbox, assert_says, run};

/// Enough for any build to take well over the time that is worth sharing.
const EVENTS: usize = 20_000;

fn numbered() -> Vec<String> {
    (0..EVENTS).map(|number| number.to_string()).collect()
}

/// How many instances see a batch: each keeps the first `!dedupe` that it sees, and no other.
fn count_instances(chain: &mut Chain, expected: usize, least_batches: usize) -> usize {
    let (repeats, mut instances) = (vec!["!dedupe"; EVENTS], 0);
    for batch in 1..=1000 {
        instances += run(chain, &repeats).bodies.len();
        if instances >= expected && batch >= least_batches {
            break;
        }
    }
    instances
}

/// A chain whose three instances have all been at work.
fn with_full_pool(fixture: &TestSandbox) -> Chain {
    let mut chain = fixture.chain();
    assert_eq!(count_instances(&mut chain, 3, 0), 3);
    chain
}

#[test]
fn only_a_stateless_plugin_gets_more_instances_and_no_more_than_its_limit() {
    for (edition, limits, expected) in [
        ("v1 stateless", "instances = 3", 3),
        ("v1 stateless", "instances = 1", 1),
        ("v1", "instances = 3", 1),
    ] {
        let mut chain = TestSandbox::with(edition, limits).chain();
        let counted = count_instances(&mut chain, expected, 10);
        assert_eq!(counted, expected, "{edition}, {limits}");
    }
}

#[test]
fn a_shared_batch_comes_out_as_from_one_instance() {
    let actions = [
        "!tag ",
        "!mark ",
        "!split a,",
        "!drop ",
        "!reject ",
        "",
        "!tag ",
    ];
    let body = |(number, action)| format!("{action}{number}");
    let bodies = Vec::from_iter((0..EVENTS).zip(actions.iter().cycle()).map(body));
    let alone = run(&mut TestSandbox::with("v1", "").chain(), &bodies);

    let fixture = TestSandbox::with("v1 stateless", "instances = 3");
    let shared = run(&mut with_full_pool(&fixture), &bodies);

    assert!(shared.output.columns() == alone.output.columns());
    assert!(shared.output.parts().offsets == alone.output.parts().offsets);
    assert!(shared.letter_offsets() == alone.letter_offsets());
}

#[test]
fn the_guilty_events_of_a_shared_batch_are_its_only_letters_and_nothing_counts_twice() {
    let fixture = TestSandbox::with("v1 stateless", "instances = 3\ndeadline = '2s'");
    for (action, cause) in [
        ("!trap", "this will not do"),
        ("!loop", "deadline"),
        ("!ends", "malformed"),
    ] {
        let mut chain = with_full_pool(&fixture);
        let seen_before = chain.plugins()[0].counters["seen"];
        let (mut bodies, poison) = (numbered(), [EVENTS as u64 / 3, EVENTS as u64 - 1]);
        poison
            .iter()
            .for_each(|&at| bodies[at as usize] = action.into());

        let ran = run(&mut chain, &bodies);

        assert_eq!(ran.letter_offsets(), poison);
        assert_says(&ran.letters[0].reason, &[cause]);
        bodies.retain(|body| body != action);
        assert!(ran.bodies == bodies);
        let seen = chain.plugins()[0].counters["seen"] - seen_before;
        assert_eq!(seen, bodies.len() as u64);
    }
}

#[test]
fn a_part_that_passes_its_share_of_a_limit_is_no_fault_if_the_batch_is_within_it() {
    let fixture = TestSandbox::with("v1 stateless", "instances = 3\nmax-output = '8KiB'");
    let (mut chain, mut bodies) = (with_full_pool(&fixture), vec!["!drop"; EVENTS]);
    bodies[0] = "!large";

    let ran = run(&mut chain, &bodies);

    assert_eq!((ran.bodies.len(), ran.letters.len()), (1, 0));
    assert_eq!(fixture.status().restarts, 0);
}

#[test]
fn an_instance_that_was_made_to_forget_is_replaced() {
    let mut chain = with_full_pool(&TestSandbox::with("v1 stateless", "instances = 3"));
    chain.forget();
    assert_eq!(count_instances(&mut chain, 1, 0), 1);
}

#[test]
fn instances_that_leak_are_replaced_and_no_event_is_blamed() {
    let fixture = TestSandbox::with("v1 stateless", "instances = 3\nmemory = '16MiB'");
    let (mut chain, mut bodies) = (with_full_pool(&fixture), numbered());
    (bodies.iter_mut().step_by(EVENTS / 10)).for_each(|body| *body = "!leak".into());

    for _ in 0..12 {
        assert!(run(&mut chain, &bodies).bodies == bodies);
    }
    assert!(fixture.status().restarts > 0);
}

#[test]
fn what_several_instances_had_scanned_is_right_for_the_next_plugin() {
    let fixture = TestSandbox::with("v1 stateless", "instances = 3");
    let copy = super::step("json-headers", &[("header.n", "a.n")]);
    let steps = [super::step("p", &[("rules", "ask=select")]), copy];
    let mut chain = fixture.build(&steps).unwrap();
    assert_eq!(count_instances(&mut chain, 3, 0), 3);
    let body = |number: usize| match number % 5000 {
        0 => format!(r#"{{"ask":0,"a":{{"n":{number}}}}}"#),
        _ => format!(r#"{{"a":{{"n":{number}}}}}"#),
    };
    let ran = run(&mut chain, &Vec::from_iter((0..EVENTS).map(body)));
    let copied = ran.output.iter().map(|event| event.header("n").unwrap());
    assert_eq!(Vec::from_iter(copied), numbered());
}
