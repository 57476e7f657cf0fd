//! The direct channel's protocol, driven through a model of a group, a destination and a fleet.
//!
//! `FLUMEWASM_SEEDS` is how many schedules each fault is tried in, at every turn.

mod agent;
mod destination;
mod fleet;
mod group;

use std::collections::BTreeSet;

use flumewasm_channel::direct::{Answer, Contents, Notice, Protocol, SharedIntent, Step, Verdict};
use flumewasm_event::{Committed, GroupOffset, GroupOffsets};

use agent::{Fault, Safeguard};
use fleet::{Audit, Fleet, TROUBLED_TURNS};

fn seeds() -> u64 {
    std::env::var("FLUMEWASM_SEEDS").map_or(2, |text| text.parse().expect("a number"))
}

/// Each fault at each turn. Further faults strike at random, so recovery is interrupted too.
fn runs(faults: &[Fault], seeds: u64) -> impl Iterator<Item = Fleet> {
    let cases = (0..seeds).flat_map(|seed| (0..TROUBLED_TURNS).map(move |turn| (seed, turn)));
    cases.flat_map(|(seed, turn)| faults.iter().map(move |&it| Fleet::new(seed, turn, it)))
}

#[test]
fn a_crash_a_freeze_or_a_lost_reply_at_any_step_lands_each_event_once() {
    let struck = |mut fleet: Fleet| {
        assert_eq!(fleet.run(), Audit::default(), "{}", fleet.history());
        fleet.struck
    };
    let by_turn = BTreeSet::from_iter(runs(&Fault::ALL, seeds()).flat_map(struck));
    // Some steps are too rare for those schedules to meet them with every fault.
    for step in agent::STEPS.into_iter().chain(agent::STEPS_FOR_DELETION) {
        for fault in [Fault::Crash, Fault::Freeze, Fault::LostReply] {
            let mut aimed = (0..500).flat_map(|seed| struck(Fleet::aimed(seed, step, fault)));
            let was_struck =
                by_turn.contains(&(step, fault)) || aimed.any(|it| it == (step, fault));
            assert!(was_struck, "no {fault:?} at {step}");
        }
    }
}

#[test]
fn without_any_one_step_of_the_protocol_the_model_fails() {
    for omitted in Safeguard::ALL {
        let fails = |mut fleet: Fleet| {
            fleet.omit(omitted);
            fleet.run() != Audit::default()
        };
        assert!(
            runs(&Fault::ALL, 50).any(fails),
            "{omitted:?} is not needed"
        );
    }
}

#[test]
fn a_sealed_file_or_an_intent_that_vanishes_loses_nothing_and_what_doubles_is_counted() {
    let mut has_doubled = false;
    for mut fleet in runs(&[Fault::FileVanishes, Fault::IntentVanishes], seeds()) {
        let audit = fleet.run();
        assert_eq!(audit.lost, 0, "{}", fleet.history());
        assert!(
            audit.doubled <= audit.possibly_doubled,
            "{}",
            fleet.history()
        );
        has_doubled |= audit.doubled > 0;
    }
    assert!(has_doubled);
}

#[test]
fn a_topic_that_is_created_again_doubles_nothing_uncounted_and_nothing_that_was_announced() {
    // Few schedules have the topic deleted at just the wrong moment.
    for mut fleet in runs(&[Fault::TopicRecreated], 4 * seeds()) {
        let audit = fleet.run();
        let mut allowed = Audit::default();
        if fleet.has_called("mark") {
            allowed.possibly_doubled = audit.possibly_doubled;
            allowed.doubled = audit.doubled.min(audit.possibly_doubled);
        }
        assert_eq!(audit, allowed, "{}", fleet.history());
    }
}

#[test]
fn without_any_one_step_for_deleted_topics_the_model_doubles_events_uncounted() {
    for omitted in agent::STEPS_FOR_DELETION {
        let fails = |mut fleet: Fleet| {
            fleet.omit(Safeguard::Step(omitted));
            let audit = fleet.run();
            audit.doubled > audit.possibly_doubled
        };
        let mut runs = runs(&[Fault::TopicRecreated], 50);
        assert!(runs.any(fails), "{omitted} is not needed");
    }
}

/// An heir of `a/0`, about to publish an intent whose other stream has lost its offset.
fn heir_of_a_deleted_topic() -> Protocol {
    let intent = Some("decided 9 key-id.1 shelf".to_owned());
    let offsets = GroupOffsets::from([("a/0".into(), GroupOffset { offset: 0, intent })]);
    let intent = SharedIntent {
        streams: [("a/0".into(), 0..5), ("deleted/0".into(), 0..4)].into(),
        contents: Contents::default(),
    };
    let mut heir = Protocol::default();
    heir.inherit(vec!["a/0".into()]);
    for answer in [
        Answer::Fetched(offsets.clone()),
        Answer::Loaded(Some(intent)),
        Answer::Fetched(offsets),
        Answer::Consulted(None),
    ] {
        assert_eq!(heir.answer(answer), None);
    }
    heir
}

#[test]
fn an_intent_stays_decided_when_one_of_its_topics_is_deleted() {
    let heir = heir_of_a_deleted_topic();
    assert!(matches!(heir.step(), Some(Step::Publish(..))));
}

#[test]
fn what_looks_published_is_read_again_if_another_heir_has_found_it_broken() {
    let mut heir = heir_of_a_deleted_topic();
    heir.answer(Answer::Published(Verdict::Published));
    heir.answer(Answer::Consulted(Some(Verdict::Broken)));
    let notice = heir.answer(Answer::Committed(Committed::Accepted));
    assert!(matches!(notice, Some(Notice::MayDouble(_, 5))));
    assert!(matches!(heir.step(), Some(Step::Commit(it)) if it["a/0"].offset == 0));
}
