//! The index, against the Rust SDK's own scanner.

mod agreement;

use std::convert::Infallible;
use std::thread;

use agreement::{assert_agreement, packed};
use fastrand::Rng;
use flumewasm_json::index::{Bodies, Index, MAX_DEPTH, Paths};

const MARK: u32 = 1 << 31;
const NAMES: &str =
    r#"a b ab \u0061 a\u0062 é \u00e9 \ud83d \ufffd 😀 \ud83d\ude00 a.b \n \" seventeen-letters"#;
const STEPS: &str =
    r#".a .a .b .ab .é .� .😀 ["a.b"] [''] ['"'] .seventeen-letters [0] [0] [1] [+2]"#;
const SCALARS: &str = r#"0 -1.5e+3 12345678901234567890 true false null "" "é" "\\" "a\"]" "\ud83dx" "more-plain-text-than-one-vector-can-hold""#;

fn word<'a>(random: &mut Rng, words: &'a str) -> &'a str {
    random.choice(Vec::from_iter(words.split(' '))).unwrap()
}

fn blank(random: &mut Rng) -> &'static str {
    let blanks = [" ", "\t", "\r\n"];
    blanks.get(random.usize(..40)).unwrap_or(&"")
}

fn container(random: &mut Rng, depth: u32) -> String {
    let is_object = random.u8(..4) > 0;
    let parts = Vec::from_iter((0..random.usize(..7)).map(|_| {
        let key = match random.u8(..12) {
            _ if !is_object => String::new(),
            0 => r#""":"#.to_owned(),
            _ => format!("\"{}\"{}:", word(random, NAMES), blank(random)),
        };
        let value = if depth > 0 && random.u8(..3) == 0 {
            container(random, depth - 1)
        } else {
            word(random, SCALARS).to_owned()
        };
        [blank(random), &key, blank(random), &value, blank(random)].concat()
    }));
    let (open, close) = if is_object { ("{", "}") } else { ("[", "]") };
    [open, &parts.join(","), blank(random), close].concat()
}

fn body(random: &mut Rng) -> Vec<u8> {
    let mark = if random.u8(..10) == 0 { "\u{feff}" } else { "" };
    let text = [mark, blank(random), &container(random, 3), blank(random)];
    let mut body = text.concat().into_bytes();
    let at = random.usize(..body.len());
    let piece = *random
        .choice(b"{}[]\",:\\u01-.et \0\x1f\xc3\xa9\xff")
        .unwrap();
    match random.u8(..12) {
        0 => body[at] = piece,
        1 => body.insert(at, piece),
        2 => _ = body.remove(at),
        3 => body.truncate(at),
        _ => {}
    }
    body
}

fn path(random: &mut Rng) -> String {
    let steps = String::from_iter((0..random.usize(1..4)).map(|_| word(random, STEPS)));
    if random.bool() {
        format!("${steps}")
    } else {
        steps.trim_start_matches('.').to_owned()
    }
}

fn select(index: &Index, first: usize, bodies: &[&str], paths: &[&str]) -> Vec<u32> {
    let packed = packed(bodies);
    let ((bytes, ends), paths) = (packed.bodies(), Paths::new(paths).unwrap());
    let go_on = || Ok::<(), Infallible>(());
    let Ok(answer) = index.select(Bodies { first, bytes, ends }, &paths, go_on);
    answer
}

#[test]
fn random_bodies_and_paths_read_as_they_do_in_the_sdk() {
    let (random, mut found) = (&mut Rng::with_seed(1), 0);
    for _ in 0..600 {
        let bodies = Vec::from_iter((0..random.usize(1..12)).map(|_| body(random)));
        let paths = Vec::from_iter((0..random.usize(..30)).map(|_| path(random)));
        found += assert_agreement(&bodies, &paths);
    }
    assert!(found > 2000, "{found}");
}

#[test]
fn bodies_at_each_limit_read_as_they_do_in_the_sdk() {
    let nested = |depth| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    let dense = format!(r#"{{"b":{{{}"b":2}},"a":3}}"#, r#""":0,"#.repeat(100));
    let wide = format!(r#"{{"a":1,{}"b":2}}"#, r#""some name":0,"#.repeat(70_000));
    let long_name = format!(r#"{{"a":1,"{}":2}}"#, "a".repeat(65_537));
    let deep = [
        nested(MAX_DEPTH),
        nested(MAX_DEPTH + 1),
        "[".repeat(100_000),
    ];
    let mut bodies = Vec::from_iter(deep.map(String::into_bytes));
    bodies.extend([dense, wide, long_name].map(String::into_bytes));
    // Together these two are UTF-8.
    bodies.extend([b"[1]\xc3".to_vec(), b"\xa9[1]".to_vec()]);
    let paths = ["a", "b", "b.b", &["a"; MAX_DEPTH].join(".")].map(str::to_owned);
    assert_eq!(assert_agreement(&bodies, &paths), 8);
}

#[test]
fn a_path_is_taken_exactly_if_the_sdk_takes_it() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..20_000 {
        let pieces =
            (0..random.usize(..6)).map(|_| word(random, "$ . a é 0 + - [ ] [\" \"] [' ']"));
        let path = String::from_iter(pieces);
        let theirs = path.parse::<flumewasm_sdk::json::Path>();
        assert_eq!(Paths::new(&[&path]).is_ok(), theirs.is_ok(), "{path}");
    }
}

#[test]
fn too_many_paths_or_too_long_a_one_are_refused() {
    let names = Vec::from_iter((0..65).map(|number| format!("n{number}")));
    let most = Vec::from_iter(names[..64].iter().map(String::as_str));
    let answer = select(&Index::default(), 0, &[r#"{"n63":1}"#], &most);
    assert_eq!(answer[128..], [7, 8]);
    assert!(Paths::new(&names).err().unwrap().contains("at most 64"));
    assert!(Paths::new(&["a".repeat(1024)]).is_ok());
    let refusal = Paths::new(&["a".repeat(1025)]).err().unwrap();
    assert!(refusal.contains("over 1024 bytes"));
}

#[test]
fn the_answer_has_the_layout_that_the_wit_gives() {
    let bodies = [r#" {"a":"\n", "b":[1]}"#, "nothing", "[]"];
    let answer = select(&Index::default(), 0, &bodies, &["b[0]", "a"]);
    let first = [1, 20 + MARK, 17, 18, 6, 10 + MARK];
    assert_eq!(answer, [first, [0; 6], [0, 2, 0, 0, 0, 0]].concat());
}

/// It gives other bodies than were scanned, to see which are scanned again.
#[test]
fn a_body_is_scanned_once_until_it_is_replaced_or_forgotten() {
    let index = Index::default();
    thread::scope(|scope| {
        for (first, body) in ["[]", "[1]", "[22]"].into_iter().enumerate() {
            let index = &index;
            scope.spawn(move || select(index, first, &[body], &[]));
        }
    });
    let other = ["[55555]"; 3];
    assert_eq!(select(&index, 0, &other, &[]), [0, 2, 0, 3, 0, 4]);
    assert_eq!(select(&index, 2, &other[..2], &[]), [0, 4, 0, 7]);
    index.follow([Some(1), None, Some(2)].into_iter());
    assert_eq!(select(&index, 0, &other, &[]), [0, 3, 0, 7, 0, 4]);
    index.clear();
    assert_eq!(select(&index, 0, &other, &[]), [0, 7, 0, 7, 0, 7]);
}

#[test]
fn the_caller_can_end_a_search_that_reads_one_body_many_times() {
    let text = "x".repeat(100_000);
    let packed = packed(&[format!("{}\"{text}\"{}", "[".repeat(30), "]".repeat(30))]);
    let ((bytes, ends), first) = (packed.bodies(), 0);
    let paths = Paths::new(&["[0]".repeat(30)]).unwrap();
    let answer = Index::default().select(Bodies { first, bytes, ends }, &paths, || Err("late"));
    assert_eq!(answer, Err("late"));
}
