//! Shortcuts, and reading only some members, change no result and no message.

use fastrand::Rng;
use flumewasm_sdk::testing::{Harness, Outcome, OwnedEvent};
use jq::Jq;

const BODIES: &[&str] = &[
    r#"{"a":1,"b":"x,y","c":[1,2.50,null],"d":{"a":true,"b":[{"a":3}]},"z":0}"#,
    r#"{"d":null, "a":"b", "c":[], "b":false, "\u0061":"c"}"#,
    r#"{"a":{"a":{"b":7}},"b":12345678901234567890,"c":["名",""],"q\"]":1}"#,
    r#"[3,{"a":-0},"b"]"#,
    "{}",
];

/// In these, each `_` stands for an expression and each `P` for a path.
#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "P", "P", "P", "P", "P", "P", "P", "P", ".", "1", "-1", "0", "2.5", r#""a""#, r#""""#, "null",
    "true", "false", "empty", "not", "tostring", "length", "type", "[]", "{}", "{a, b}",
    "{$headers}", "$headers.topic", "del(P)", "del(P, P)", "P[]?", "range(2)", "error",
];
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "_ | _", "_ | _", "_ | _ | _", "_, _", "_ // _", "_ and _", "_ or _", "_ + _", "_ - _", "_ * _",
    "_ / _", "_ % _", "_ == _", "_ < _", "-_", "[_]", "[_, _]", "{b: _, a: _}", "{a: _, b: _, a: _}", "{_: _}",
    r#"{"\(_)"}"#, r#""<\(_)\n\(_)""#, r#"@json "\(_)""#, "_[_]", ".[_]?", "_.a?[_]", "_[_:]",
    "_[:_]", "P[_:_]", "if _ then _ end", "if _ then _ elif _ then _ else _ end", "select(_)",
    "select(_) | _", "map(_)", "P | map(_)", "P = _", "P |= _", "P += _", "P //= _", "_ = _",
    "_ |= _", "del(_)", "[path(_)]", "try _", "try _ catch _", "_ as $x | [$x, _]",
    "_ as {a: $x} | {$x, b: _}", "reduce _ as $x (_; _)", "first(_)", "has(_)", "join(_)",
    "def select(f): 5; select(_) | _", "label $out | _, break $out",
];
#[rustfmt::skip]
const PATHS: &[&str] = &[
    ".a", ".a", ".b", ".c", ".d", ".e", ".a.a", ".d.a", ".d.b[0].a", ".c[1]", ".c[-1]", ".c[5]",
    ".[0]", ".a.b?", r#".["q\"]"]"#,
];

fn expression(random: &mut Rng, depth: u32) -> String {
    let forms = if depth == 0 { ATOMS } else { FORMS };
    let form = forms[random.usize(..forms.len())];
    let part = |sign| match sign {
        '_' => {
            let depth = random.u32(..depth);
            format!("({})", expression(random, depth))
        }
        'P' => PATHS[random.usize(..PATHS.len())].to_owned(),
        other => other.to_string(),
    };
    form.chars().map(part).collect()
}

fn outcomes(code: &str) -> Vec<Outcome> {
    let events = BODIES.iter();
    let events = events.map(|body| OwnedEvent::new(&[("topic", "t")], body));
    let plugin = Harness::<Jq>::new(&[("body", code)]);
    let mut plugin = plugin.unwrap_or_else(|why| panic!("{code}: {why}"));
    plugin.run_batch(&events.collect::<Vec<_>>())
}

#[test]
fn random_expressions_give_what_jaq_alone_gives() {
    let cases = std::env::var("FLUMEWASM_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let mut passed = 0;
    for seed in 0..cases {
        let code = format!("({}) | [.]", expression(&mut Rng::with_seed(seed), 3));
        // Within reach of a definition, everything is left to jaq.
        let expected = outcomes(&format!("def unused: .; {code}"));
        assert_eq!(outcomes(&code), expected, "{code}");
        let is_passed = |outcome: &&Outcome| matches!(outcome, Outcome::Passed(_));
        passed += expected.iter().filter(is_passed).count() as u64;
    }
    assert!(passed > cases, "only {passed} events had a result");
}

#[test]
fn every_expression_sees_its_own_members() {
    let settings = [("select", ".a"), ("body", "{b}"), ("header.c", ".c")];
    let mut plugin = Harness::<Jq>::new(&settings).unwrap();
    let expected = OwnedEvent::new(&[("c", "3")], r#"{"b":2}"#);
    assert_eq!(
        plugin.run(&[], r#"{"a":1,"b":2,"c":3}"#),
        Outcome::Passed(vec![expected])
    );
    let Outcome::Rejected(reason) = plugin.run(&[], r#"{"a":1,"b":2,"unseen":tru}"#) else {
        panic!("a member that nothing reads must still be JSON");
    };
    assert!(reason.starts_with("not JSON"), "{reason}");
}
