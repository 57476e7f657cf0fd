use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use flumewasm_sdk::json::{Field, Selector};
use flumewasm_sdk::testing::{self, Harness, Outcome, OwnedEvent, Packed};
use flumewasm_sdk::time::{Format, Zone};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict, host};
use proptest::prelude::*;

/// Obeys the words of each body, such as `+name=value -name body=text emit=text drop`.
struct Obedient;

impl Interceptor for Obedient {
    fn configure(_: &Settings) -> Result<Self, Refusal> {
        Ok(Self)
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        for word in event.text().split(' ') {
            match word.split_once('=').unwrap_or((word, "")) {
                ("drop", _) => return Verdict::Drop,
                ("reject", reason) => return Verdict::reject(reason.to_owned()),
                ("body", text) => write!(event.new_body(), "{text}"),
                ("emit", text) => event.emit(event.headers(), text),
                ("count", name) => host::count(name, 2),
                (name, value) if name.starts_with('+') => event.set_header(&name[1..], value),
                (name, _) if name.starts_with('-') => event.remove_header(&name[1..]),
                _ => {}
            }
        }
        Verdict::Keep
    }
}

/// What [`Obedient`] should make of an event, worked out on owned data.
fn model(original: &OwnedEvent) -> Outcome {
    let (mut events, mut kept) = (vec![original.clone()], true);
    for word in str::from_utf8(&original.body).unwrap().split(' ') {
        match word.split_once('=').unwrap_or((word, "")) {
            ("drop", _) => {
                kept = false;
                break;
            }
            ("reject", reason) => return Outcome::Rejected(reason.into()),
            ("body", text) => events[0].body = text.into(),
            ("emit", text) => events.push(OwnedEvent {
                body: text.into(),
                ..original.clone()
            }),
            (name, value) if name.starts_with('+') => {
                events[0].headers.insert(name[1..].into(), value.into());
            }
            (name, _) if name.starts_with('-') => drop(events[0].headers.remove(&name[1..])),
            _ => {}
        }
    }
    match &events[usize::from(!kept)..] {
        [] => Outcome::Dropped,
        events => Outcome::Passed(events.to_vec()),
    }
}

fn event() -> impl Strategy<Value = OwnedEvent> {
    let word = prop_oneof![
        4 => r"\+[abé]{0,2}=[xé]{0,20}",
        3 => "-[abé]{0,2}",
        2 => "body=x{0,40}",
        1 => "emit=y{0,3}",
        1 => "drop|reject=z{0,3}",
    ];
    let headers = prop::collection::btree_map("[abé]{0,2}", "[vé]{0,3}", 0..5);
    (headers, prop::collection::vec(word, 0..6)).prop_map(|(headers, words)| OwnedEvent {
        headers,
        body: words.join(" ").into(),
    })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_edits_reach_their_own_event_and_no_other(
        batches in prop::collection::vec(prop::collection::vec(event(), 1..6), 1..3),
    ) {
        let mut plugin = Harness::<Obedient>::new(&[]).unwrap();
        for events in batches {
            prop_assert_eq!(plugin.run_batch(&events), Vec::from_iter(events.iter().map(model)));
        }
    }
}

#[test]
fn counts_are_added_up_and_handed_over_once() {
    let mut plugin = Harness::<Obedient>::new(&[]).unwrap();
    plugin.run_batch(&vec![OwnedEvent::new(&[], "count=seen"); 3]);
    plugin.run(&[], "nothing");
    assert_eq!(testing::counter("seen"), 6);
}

#[test]
fn random_bytes_are_never_handed_out_twice() {
    let drawn = std::collections::BTreeSet::from_iter((0..1000).map(|_| host::random::<24>()));
    assert_eq!(drawn.len(), 1000);
    assert_ne!(host::random::<10_000>(), [0; 10_000]);
}

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only passes calls on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Busy(Selector, Field, Format, Zone, String);

impl Interceptor for Busy {
    fn configure(_: &Settings) -> Result<Self, Refusal> {
        let mut selector = Selector::default();
        let field = selector.add("a.at".parse().unwrap());
        let (format, zone) = ("yyyy/MM/dd".parse(), "Europe/Paris".parse());
        Ok(Self(
            selector,
            field,
            format.unwrap(),
            zone.unwrap(),
            String::new(),
        ))
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        let Self(selector, field, format, zone, scratch) = self;
        let found = selector.select(event.body()).unwrap();
        let text = found.get(*field).unwrap().text_in(scratch).unwrap();
        event.set_header_number("timestamp", format.read(text, zone).unwrap());
        event.remove_header("old");
        write!(event.new_body(), "{} {}", host::now(), found.root());
        host::count("busy", 1);
        Verdict::Keep
    }
}

#[test]
fn a_batch_allocates_no_more_for_having_more_events() {
    let allocations = |events: usize| {
        let event = OwnedEvent::new(&[("old", "x")], r#"{"a": {"at": "2024\/01\/03"}}"#);
        let batch = Packed::new(&vec![event; events]);
        let mut plugin = Harness::<Busy>::new(&[]).unwrap();
        plugin.run_packed(&batch);
        let before = ALLOCATIONS.get();
        plugin.run_packed(&batch);
        ALLOCATIONS.get() - before
    };
    assert_eq!(allocations(2000), allocations(20));
}
