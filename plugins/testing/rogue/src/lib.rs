//! A plugin that misbehaves on request. It has no SDK, which would stop it.
//!
//! A body that begins with `!` names an action (see [`act`]). Any other body gets the action of
//! the first rule `WORD=ACTION` whose word it contains; the empty word matches all. Rules come
//! from the setting `rules`, then from the granted file of that name, and then from the edition,
//! which tests write into the built file to make different versions of it. An edition's first word
//! is its version.
#![cfg(target_family = "wasm")]

use std::cell::RefCell;
use std::hint::black_box;

use exports::flumewasm::plugin::lifecycle::{self, Description, Setting};
use exports::flumewasm::plugin::packed::{self, Batch, Verdicts};
use flumewasm::plugin::host::{self, Level};
use flumewasm::runtime::{files, json};

wit_bindgen::generate!({ world: "packed-interceptor", path: "../../../wit", generate_all });

static EDITION: [u8; 64] = *b"EDITION:v0                                                      ";

fn edition() -> impl Iterator<Item = &'static str> + Clone {
    let text = str::from_utf8(&black_box(&EDITION)[8..]);
    text.unwrap_or_default().split_whitespace()
}

fn version() -> &'static str {
    edition().next().unwrap_or_default()
}

#[derive(Default)]
struct Memory {
    rules: String,
    events: usize,
    seen: Vec<Vec<u8>>,
}

thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());

struct Rogue;

export!(Rogue);

impl lifecycle::Guest for Rogue {
    fn describe() -> Description {
        let setting = |name: &str| Setting {
            name: name.into(),
            help: String::new(),
        };
        Description {
            name: "rogue".into(),
            version: version().into(),
            settings: vec![setting("rules"), setting("extra.*")],
            capabilities: edition().skip(1).map(String::from).collect(),
        }
    }

    fn configure(settings: Vec<(String, String)>) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| {
            host::log(Level::Error, &panic.to_string())
        }));
        if edition().any(|word| word == "fussy") {
            return Err("nothing will do".into());
        }
        if edition().any(|word| word == "stillborn") {
            panic!("cannot start");
        }
        let rules = settings.into_iter().find(|(name, _)| name == "rules");
        let granted = files::read("rules").unwrap_or_default();
        let rules = rules.unwrap_or_default().1 + " " + &String::from_utf8_lossy(&granted);
        if rules.split_whitespace().any(|rule| !rule.contains('=')) {
            return Err("each of `rules` is WORD=ACTION".into());
        }
        MEMORY.with_borrow_mut(|memory| memory.rules = rules);
        Ok(())
    }
}

impl packed::Guest for Rogue {
    fn intercept(events: Batch) -> Verdicts {
        let mut out = Verdicts {
            codes: Vec::new(),
            replace_counts: Vec::new(),
            entries: Batch {
                bodies: Vec::new(),
                body_ends: Vec::new(),
                header_text: Vec::new(),
                text_ends: Vec::new(),
                header_ends: Vec::new(),
            },
        };
        MEMORY.with_borrow_mut(|memory| {
            let own = memory.rules.clone();
            let words = own
                .split_whitespace()
                .chain(edition().map(|word| word as &str));
            let rules: Vec<(&str, &str)> = words.filter_map(|w| w.split_once('=')).collect();
            let mut start = 0;
            for &end in &events.body_ends {
                let body = &events.bodies[start..end as usize];
                start = end as usize;
                let text = str::from_utf8(body).unwrap_or_default();
                let named = text.strip_prefix('!').and_then(|t| t.split(' ').next());
                let ruled = || Some(rules.iter().find(|rule| text.contains(rule.0))?.1);
                let action = named.or_else(ruled).unwrap_or("keep");
                host::count("seen", 1);
                act(action, body, events.body_ends.len(), memory, &mut out);
                memory.events += 1;
            }
        });
        out
    }
}

fn act(action: &str, body: &[u8], batch: usize, memory: &mut Memory, out: &mut Verdicts) {
    let code = match action {
        "drop" => 1,
        "dedupe" if memory.seen.iter().any(|seen| seen == body) => 1,
        "dedupe" => {
            memory.seen.push(body.to_vec());
            0
        }
        "reject" => entry(out, 2, &[], b"not wanted"),
        "split" => {
            let parts = body.split(|&byte| byte == b',');
            out.replace_counts.push(parts.clone().count() as u32);
            parts.fold(3, |code, part| entry(out, code, &[], part))
        }
        "tag" => entry(out, 4, &[["version", version()]], b""),
        "mark" => entry(out, 5, &[], &[body, b" ", version().as_bytes()].concat()),
        "file" => entry(
            out,
            5,
            &[],
            &files::read("rules").unwrap_or_else(Into::into),
        ),
        "select" => {
            let words = str::from_utf8(body).unwrap().split(' ');
            let paths = Vec::from_iter(words.skip(1).map(String::from));
            let answer = format!("{:?}", json::select(&paths));
            entry(out, 4, &[["answer", &answer]], b"")
        }
        "pry" => loop {
            _ = json::select(&["[0]".repeat(300)]);
        },

        "trap" => give_up(),
        "cry" => {
            host::log(Level::Warn, "about to give up");
            give_up()
        }
        "overflow" => recurse(0),
        "loop" => loop {
            black_box(());
        },
        // By the wall clock, so that it never takes more processor time than that.
        "slow" => {
            let until = host::now() + 40;
            while host::now() < until {}
            0
        }
        "bomb" => loop {
            leak();
        },
        "leak" => leak(),
        "crowd" if batch > 8 => give_up(),
        "warm" if memory.events == 0 => give_up(),
        "skip" => return,
        "code" => 8,
        "entry" => entry(out, 0, &[], b"stray"),
        "ends" => {
            entry(out, 5, &[], b"");
            *out.entries.body_ends.last_mut().unwrap() = u32::MAX;
            5
        }
        "utf8" => {
            entry(out, 4, &[["a", "b"]], b"");
            *out.entries.header_text.last_mut().unwrap() = 0xff;
            4
        }
        "large" => entry(out, 5, &[], &vec![b'x'; 100 << 10]),
        "flood" => entry(out, 5, &[], &vec![b'x'; 8 << 20]),
        "headers" => {
            let names: Vec<String> = (0..1025).map(|n| n.to_string()).collect();
            let headers: Vec<[&str; 2]> = names.iter().map(|name| [name, ""]).collect();
            entry(out, 4, &headers, b"")
        }
        "chatter" => {
            for line in 0..1000 {
                host::log(Level::Warn, "chatter\nERROR forged");
                host::count(&format!("line{line}"), 1);
            }
            0
        }
        _ => 0,
    };
    out.codes.push(code);
}

fn entry(out: &mut Verdicts, code: u8, headers: &[[&str; 2]], body: &[u8]) -> u8 {
    let entries = &mut out.entries;
    for text in headers.as_flattened() {
        entries.header_text.extend(text.as_bytes());
        entries.text_ends.push(entries.header_text.len() as u32);
    }
    entries.header_ends.push(entries.text_ends.len() as u32 / 2);
    entries.bodies.extend(body);
    entries.body_ends.push(entries.bodies.len() as u32);
    code
}

#[inline(never)]
fn give_up() -> u8 {
    panic!("this will not do")
}

fn leak() -> u8 {
    black_box(Vec::<u8>::with_capacity(1 << 20).leak());
    0
}

#[expect(unconditional_recursion)]
fn recurse(depth: u8) -> u8 {
    black_box(recurse(black_box(depth))) ^ depth
}
