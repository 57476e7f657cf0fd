//! The agent's scanning of JSON for its plugins.

use super::*;

fn headers(ran: &Ran, name: &str) -> Vec<String> {
    let values = ran.output.iter().map(|event| event.header(name));
    values.map(|it| it.unwrap_or("-").to_owned()).collect()
}

fn copy_field(header: &str, path: &str) -> Interceptor {
    step("json-headers", &[(&format!("header.{header}"), path)])
}

#[test]
fn a_guest_gets_spans_for_the_events_of_its_call_or_the_reason_why_not() {
    let fixture = TestSandbox::with("v1", "");
    let input = ["!select a.b", r#"{"a":{"b":12}}"#, "!select a..b"];
    let answers = headers(&run(&mut fixture.chain(), &input), "answer");
    assert_eq!(answers[0], "Ok([0, 0, 0, 0, 0, 14, 10, 12, 0, 0, 0, 0])");
    assert_says(&answers[2], &["Err", "a..b", "is not a JSON path"]);
}

#[test]
fn a_headers_only_guest_learns_nothing_of_the_bodies() {
    let fixture = TestSandbox::with("v1 headers-only =select", "");
    let steps = [step("json-filter", &[]), step("p", &[])];
    let ran = run(&mut fixture.build(&steps).unwrap(), &["[1]", "[2]"]);
    assert_eq!(headers(&ran, "answer"), ["Ok([0, 0, 0, 0])"; 2]);
}

#[test]
fn a_guest_that_keeps_the_agent_scanning_is_stopped_at_its_deadline() {
    let fixture = TestSandbox::with("v1 pry=pry", r#"deadline = "50ms""#);
    let text = "pry".repeat(30_000);
    let deep = format!("{}\"{text}\"{}", "[".repeat(512), "]".repeat(512));
    let ran = run(&mut fixture.chain(), &["[1]", &deep, "[2]"]);
    assert_eq!(ran.bodies, ["[1]", "[2]"]);
    assert_says(&ran.letters[0].reason, &["ran past its deadline"]);
}

#[test]
fn each_plugin_of_a_chain_reads_the_bodies_as_the_steps_before_it_left_them() {
    let fixture = TestSandbox::with("v1", "");
    let rules = "junk=drop spoil=mark poison=trap ;=split edit=tag";
    let steps = [
        copy_field("first", "[0].n"),
        step("p", &[("rules", rules)]),
        step("p", &[("rules", "bad=reject")]),
        copy_field("last", "[0].n"),
    ];
    let mut chain = fixture.build(&steps).unwrap();
    let mut input = vec![
        r#"[{"n":1}]"#,
        r#"[{"n":"junk"}]"#,
        r#"[{"edit":0,"n":22}]"#,
        r#"[{"n":"spoil"}]"#,
        r#"[{"n":"poison"}]"#,
        r#"[{"n":333}],[{"n":";"}]"#,
        r#"[{"n":4}],bad;"#,
        r#"[ { "n" : 55555 } ]"#,
    ];
    let ran = run(&mut chain, &input);
    let first = ["1", "22", "spoil", "-", "-", "55555"];
    assert_eq!(headers(&ran, "first"), first);
    assert_eq!(headers(&ran, "last"), ["1", "22", "-", "333", ";", "55555"]);

    // Nothing is carried over to the next batch.
    input.reverse();
    let ran = run(&mut chain, &input);
    assert_eq!(headers(&ran, "last"), ["55555", "333", ";", "-", "22", "1"]);
}
