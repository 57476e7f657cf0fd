use flumewasm_sdk::json::{self, Kind, MAX_DEPTH, Path, Selector, Value};
use proptest::prelude::*;
use serde_json::Value as Tree;
use serde_json::value::RawValue;

/// JSON text with every kind of token, repeated keys, and blanks in some places.
fn document() -> impl Strategy<Value = String> {
    let blank = || "(|||[ \t\r\n]{1,2})";
    let string = r#""([a-z ,:\[\]{}é年😀]{0,20}(\\["\\/bfnrt]|\\u00e9|\\uD83D\\ude00)?){0,3}""#;
    let number = r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,10})?([eE][+-]?[0-9])?";
    let container = move |inner: BoxedStrategy<String>| {
        let item = (blank(), inner, blank()).prop_map(|(a, b, c)| a + &b + &c);
        let member = (blank(), r#""(a|b|\\u0061|ab|)""#, blank(), item.clone());
        let member = member.prop_map(|(a, key, b, value)| format!("{a}{key}{b}:{value}"));
        prop_oneof![
            (prop::collection::vec(item, 0..4), blank())
                .prop_map(|(items, end)| format!("[{}{end}]", items.join(","))),
            (prop::collection::vec(member, 0..4), blank())
                .prop_map(|(members, end)| format!("{{{}{end}}}", members.join(","))),
        ]
    };
    let scalar = prop_oneof![string, number, "true|false|null"];
    container(scalar.prop_recursive(3, 20, 4, container).boxed())
}

fn serde_accepts(body: &[u8]) -> bool {
    let raw = str::from_utf8(body).map(serde_json::from_str::<&RawValue>);
    matches!(raw, Ok(Ok(raw)) if raw.get().starts_with(['{', '[']))
}

fn rebuild(value: Value) -> Tree {
    match value.kind() {
        Kind::Null => Tree::Null,
        Kind::Bool => value.as_bool().unwrap().into(),
        Kind::Number => serde_json::from_str(&value.text().unwrap()).unwrap(),
        Kind::String => value.text_in(&mut "stale".into()).unwrap().into(),
        Kind::Array => value.items().map(rebuild).collect(),
        Kind::Object => value.members().map(|(k, v)| (k, rebuild(v))).collect(),
    }
}

fn without_blanks(text: &str) -> String {
    let (mut inside, mut escaped) = (false, false);
    let wanted = |&next: &char| {
        inside ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        inside || !next.is_ascii_whitespace()
    };
    text.chars().filter(wanted).collect()
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_document_reads_as_it_does_with_serde_json(text in document()) {
        let root = json::parse(text.as_bytes()).unwrap();
        prop_assert_eq!(rebuild(root), serde_json::from_str::<Tree>(&text).unwrap());
        prop_assert_eq!(root.to_string(), without_blanks(&text));
        prop_assert_eq!(root.is_compact(), text == without_blanks(&text));
    }

    #[test]
    fn a_damaged_document_is_valid_only_if_serde_json_says_so(
        text in document(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 40),
    ) {
        for (place, random) in damage {
            let (text, at) = (text.as_bytes(), place.index(text.len()));
            let likely = b"\"\\,:[]{}0-.eu \n"[usize::from(random) % 15];
            for body in [
                text[..at].to_vec(),
                [&text[..at], &text[at + 1..]].concat(),
                [&text[..at], &[likely], &text[at..]].concat(),
                [&text[..at], &[random], &text[at + 1..]].concat(),
            ] {
                let valid = json::parse(&body).is_ok();
                prop_assert_eq!(valid, serde_accepts(&body), "{}", body.escape_ascii());
            }
        }
    }

    #[test]
    fn paths_find_what_json_pointers_do(text in document()) {
        let tree: Tree = serde_json::from_str(&text).unwrap();
        let paths = ["a", "b", "ab", "a.b", "a[0]", "[1]", "[0].a", "[0][1]", "b.a.a"];
        let mut selector = Selector::default();
        let fields = paths.map(|path| selector.add(path.parse().unwrap()));
        selector.select(br#"{"a":{"b":1},"b":2,"ab":3}"#).unwrap();
        let found = selector.select(text.as_bytes()).unwrap();
        for (path, field) in paths.iter().zip(fields) {
            let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
            let expected = tree.pointer(&String::from_iter(steps.flat_map(|s| ["/", s]))).cloned();
            prop_assert_eq!(&found.get(field).map(rebuild), &expected);
            prop_assert_eq!(&found.root().find(found.path(field)).map(rebuild), &expected);
            let stretch = found.range(field).map(|range| &found.root().raw()[range]);
            prop_assert_eq!(stretch, found.get(field).map(Value::raw));
        }
    }
}

#[test]
fn every_byte_in_every_place_of_a_number_or_literal_is_judged_as_by_serde_json() {
    for text in [
        "[-123456789012.5e+10,0]",
        "[true,false,null]",
        r#"{"\u00e9\n":1}"#,
    ] {
        for (at, byte) in (0..text.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut body = text.as_bytes().to_vec();
            body[at] = byte;
            let valid = json::parse(&body).is_ok();
            assert_eq!(valid, serde_accepts(&body), "{}", body.escape_ascii());
        }
    }
}

#[test]
fn a_byte_order_mark_and_surrounding_blanks_are_not_part_of_the_document() {
    assert_eq!(
        json::parse("\u{feff} [1]\r\n".as_bytes()).unwrap().raw(),
        "[1]"
    );
}

#[test]
fn errors_say_what_and_where() {
    for (body, expected) in [
        (&b""[..], "expected { or [ at byte 0"),
        (b" 12", "expected { or [ at byte 1"),
        (b"{\"a\":01}", "unexpected character at byte 6"),
        (b"[1,]", "unexpected character at byte 3"),
        (b"[\"a\\", "cut short at byte 4"),
        (b"{} {}", "more text after the end at byte 3"),
        (b"[\"\xff\"]", "invalid UTF-8 at byte 2"),
    ] {
        let error = json::parse(body).unwrap_err();
        assert_eq!(error.to_string(), format!("not JSON: {expected}"));
    }
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_no_further() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let deepest = nested(MAX_DEPTH);
    assert_eq!(json::parse(deepest.as_bytes()).unwrap().items().count(), 1);
    for depth in [MAX_DEPTH + 1, 1_000_000] {
        let error = json::parse(nested(depth).as_bytes()).unwrap_err();
        assert_eq!(
            error.to_string(),
            "not JSON: nested more than 512 deep at byte 512"
        );
    }
}

#[test]
fn half_a_surrogate_pair_becomes_the_replacement_character() {
    let root = json::parse(br#"["\ud83dx\ude00\ud83d\u0041\ud83d"]"#).unwrap();
    assert_eq!(root.items().next().unwrap().text().unwrap(), "�x��A�");
}

#[test]
fn only_numbers_read_as_numbers() {
    let root = json::parse(br#"[-7, 1.5, "7", 12345678901234567890, null]"#).unwrap();
    let integers = Vec::from_iter(root.items().map(Value::as_i64));
    assert_eq!(integers, [Some(-7), None, None, None, None]);
    assert_eq!(root.items().filter_map(Value::as_f64).count(), 3);
}

#[test]
fn a_path_may_quote_names_and_begin_at_the_root_sign() {
    let root = json::parse(br#"{"a.b":{"c":[0,1]},"@t":2,"$id":3}"#).unwrap();
    for (path, expected) in [
        (r#"["a.b"].c[1]"#, 1),
        ("$['a.b'].c[0]", 0),
        ("$.@t", 2),
        ("$id", 3),
    ] {
        assert_eq!(
            root.find(&path.parse().unwrap()).unwrap().as_i64(),
            Some(expected)
        );
    }
    for path in [
        "", ".", "a.", "a..b", "a[", "a[x]", "a[-1]", "a]", "a[0]b", "$.", "a[*]",
    ] {
        assert!(path.parse::<Path>().is_err(), "{path}");
    }
}
