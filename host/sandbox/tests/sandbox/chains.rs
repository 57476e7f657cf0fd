//! Verdicts, lineage and what a guest can reach.

use flumewasm_event::now_ms;
use flumewasm_harness::plugins::built;

use super::*;

fn plain() -> (TestSandbox, Chain) {
    let fixture = TestSandbox::empty();
    fixture.install("p", &built("plain"));
    let chain = fixture.chain();
    (fixture, chain)
}

#[test]
fn a_batch_that_is_kept_is_not_copied() {
    let fixture = TestSandbox::with("v1", "");
    let result = fixture.chain().run(&batch(&["x", "y"]), None).unwrap();
    assert!(result.batch.is_none() && result.letters.is_empty());
}

#[test]
fn every_verdict_of_the_plain_world_is_carried_out() {
    let (fixture, mut chain) = plain();
    let input = "keep drop reject none twice set remove rewrite";
    let ran = run(&mut chain, &Vec::from_iter(input.split(' ')));
    let shown = ran.output.iter().zip(&ran.bodies).map(|(event, body)| {
        let headers = event.headers().map(|(k, v)| format!(" {k}={v}"));
        let (offset, headers) = (event.origin().offset, String::from_iter(headers));
        format!("{offset} {body}{headers}")
    });
    let expected = [
        "0 keep a=1 b=2",
        "4 twice a=1 b=2",
        "4 twice a=1 b=2",
        "5 set b=2 a=last",
        "6 remove b=2 c=set",
        "7 rewritten a=1",
    ];
    assert_eq!(Vec::from_iter(shown), expected);
    assert_eq!((ran.dropped, &*ran.letters[0].reason), (2, "not wanted"));
    let events = serde_json::to_string(&fixture.status().events).unwrap();
    let expected = r#"{"in":8,"out":6,"dropped":2,"rejected":1,"failed":0}"#;
    assert_eq!(events, expected);
}

#[test]
fn an_event_with_a_refused_descendant_is_one_dead_letter_as_the_source_read_it() {
    let fixture = TestSandbox::with("v1", "");
    let rules = [
        ",=split",
        "=tag",
        "bad=reject poison=trap junk=drop",
        "=mark",
    ];
    let steps = rules.map(|rules| step("p", &[("rules", rules)]));
    let mut chain = fixture.build(&steps).unwrap();
    let input = ["a,bad,b", "c,junk,d", "e,poison,bad", "junk,junk", "f"];
    let ran = run(&mut chain, &input);

    assert_eq!(ran.bodies, ["c v1", "d v1", "f v1"]);
    assert_eq!((ran.letter_offsets(), ran.dropped), (vec![0, 2], 1));
    let expected = Letter {
        plugin: Some("p".into()),
        plugin_hash: Some(fixture.status().hash),
        ..Letter::new(batch(&input).event(0), "not wanted")
    };
    assert_eq!(ran.letters[0], expected);
}

#[test]
fn a_tap_sees_the_batch_before_and_after_each_step() {
    let fixture = TestSandbox::with("v1", "");
    let steps = [",=split", "", "b=drop"].map(|rules| step("p", &[("rules", rules)]));
    let mut seen = Vec::new();
    let mut tap = |passed: usize, batch: &Batch| seen.push((passed, batch.len()));
    let mut chain = fixture.build(&steps).unwrap();
    chain.run(&batch(&["a,b,c"]), Some(&mut tap)).unwrap();
    assert_eq!(seen, [(0, 1), (1, 3), (2, 3), (3, 2)]);
}

#[test]
fn a_headers_only_plugin_sees_no_bodies_and_they_survive() {
    let fixture = TestSandbox::with("v1 headers-only secret=trap =tag", "");
    let ran = run(&mut fixture.chain(), &["secret"]);
    assert_eq!(ran.bodies, ["secret"]);
    assert_eq!(ran.output.event(0).header("version"), Some("v1"));
}

#[test]
fn a_recycled_buffer_carries_nothing_over() {
    let fixture = TestSandbox::with("v1 =tag", "");
    let mut chain = fixture.chain();
    let first = run(&mut chain, &["a", "b"]).output;
    let memory = first.columns().bodies.as_ptr();
    chain.recycle(first);
    let second = run(&mut chain, &["c"]);
    assert_eq!(second.bodies, ["c"]);
    assert_eq!(second.output.columns().header_text, "a1b2versionv1");
    assert_eq!(second.output.columns().bodies.as_ptr(), memory);
}

#[test]
fn a_guest_has_no_files_network_or_environment_and_cannot_sleep() {
    let (_fixture, mut chain) = plain();
    let nothing = "variables=0 arguments=0 directories=0 socket=false";
    let ran = run(&mut chain, &["probe", "sleep"]);
    assert_eq!(ran.bodies, [nothing, "sleep"]);
}

#[test]
fn a_guest_gets_the_time_zone_rules_and_random_bytes() {
    let (_fixture, mut chain) = plain();
    let before = now_ms();
    let ran = run(&mut chain, &["imports"]);
    let (now, rest) = ran.bodies[0].split_once(' ').unwrap();
    assert!((before..=now_ms()).contains(&now.parse().unwrap()));
    assert_eq!(rest, "28800 true");
}

#[test]
fn what_a_guest_prints_before_it_traps_is_in_the_reason() {
    let (_fixture, mut chain) = plain();
    let ran = run(&mut chain, &["a", "raise", "skip", "b"]);
    assert_eq!(ran.bodies, ["a", "b"]);
    assert_says(&ran.letters[0].reason, &["trapped", "\nKeyError: 'ts'\n"]);
    assert_says(&ran.letters[1].reason, &["0 verdicts for a batch of 1"]);
}

#[test]
fn an_event_rejected_after_the_chain_is_a_letter_as_it_was_read_and_its_siblings_are_withheld() {
    let fixture = TestSandbox::with("v1 ,=split", "");
    let mut chain = fixture.chain();
    let objection = |event: flumewasm_event::Event<'_>| (event.body() == b"b").then(|| "no".into());
    for (bodies, passed, letters, dropped, added) in [
        (&["a", "b"][..], 1, &["b"][..], 0, 0),
        (
            &["!reject", "a,b", "!drop", "c,d"],
            2,
            &["!reject", "a,b"],
            1,
            1,
        ),
    ] {
        let input = batch(bodies);
        let mut done = chain.run(&input, None).unwrap();
        chain.reject(&input, &mut done, objection);
        let lettered = done
            .letters
            .iter()
            .map(|letter| str::from_utf8(&letter.body).unwrap());
        assert_eq!(Vec::from_iter(lettered), letters);
        assert_eq!(
            (done.batch.unwrap().len(), done.dropped, done.added),
            (passed, dropped, added)
        );
    }
}
