//! Moving stuck events into the dead letters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::{Evicted, Evictor, Intent, Log, Reader, Release, Storage, Writer};
use flumewasm_event::{EventSet, Sealed};

use crate::helpers::{self, CHANNEL, SMALL, SOURCE};
use crate::simulated::SimulatedDisk;

fn evict_all(log: &Arc<Log>, timeout: Duration) -> Evicted {
    let evictor = Evictor::new(log, CHANNEL);
    evictor.evict(evictor.waiting(), timeout).unwrap()
}

#[test]
fn offered_and_deferred_events_are_evicted_and_those_being_written_stay() {
    for storage in [Storage::OnDisk, Storage::InMemory] {
        let log = SimulatedDisk::new(0).open_log(SMALL);
        let (writer, reader) = (
            Writer::new(&log, SOURCE),
            Reader::new(&log, CHANNEL, "sink"),
        );
        for first in [0, 10, 20] {
            helpers::try_append(&writer, first..first + 10, storage).unwrap();
        }
        let take = || helpers::take(&reader).unwrap().unwrap().numbers();
        reader.give_back(take(), Some(Instant::now() + Duration::from_secs(3600)));
        let held = take();

        let outcome = evict_all(&log, Duration::ZERO);

        assert_eq!(
            (outcome.evicted, outcome.in_doubt, outcome.held),
            (20, 0, 10)
        );
        assert_eq!(
            helpers::lettered(&log),
            Vec::from_iter((0..10).chain(20..30))
        );
        assert_eq!(helpers::empty(&log), []);
        helpers::deliver(&reader, held);
        let stats = log.stats(CHANNEL);
        let figures = (
            stats.delivered,
            stats.dead_lettered,
            stats.untaken,
            stats.bytes,
        );
        assert_eq!(figures, (10, 20, 0, 0));
        assert_eq!(writer.settled_positions()["input"].offset, 30);
    }
}

#[test]
fn an_eviction_waits_for_a_failing_sink_to_give_its_events_back() {
    let log = SimulatedDisk::new(0).open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..20);
    let held = helpers::take(&reader).unwrap().unwrap().numbers();

    std::thread::scope(|scope| {
        let eviction = scope.spawn(|| evict_all(&log, Duration::from_secs(600)));
        while log.letter_totals().0 < 10 {
            std::thread::sleep(Duration::from_millis(1));
        }
        reader.give_back(held, None);
        assert_eq!(eviction.join().unwrap().evicted, 20);
    });
}

#[test]
fn a_filter_chooses_by_what_the_events_hold() {
    let log = SimulatedDisk::new(0).open_log(SMALL);
    helpers::store(&log, 0..30);
    let evictor = Evictor::new(&log, CHANNEL);
    let chosen = evictor.filter(evictor.waiting(), |event| event.body().ends_with(b"7"));
    assert_eq!(chosen.unwrap(), EventSet::from([7, 17, 27]));
}

/// A log, just restarted, from which 0 to 9 were evicted while an intent named 2 to 4.
fn evicted_from_under_an_intent() -> (Arc<Log>, Reader, Intent) {
    let disk = SimulatedDisk::new(0);
    let log = disk.open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..10);
    let held = helpers::take(&reader).unwrap().unwrap().numbers();
    let (intent, events) = (b"rename".into(), EventSet::from([2, 3, 4]));
    reader.give_back(held - &events, None);
    reader
        .record_intents(vec![Sealed { intent, events }])
        .unwrap();

    let outcome = evict_all(&log, Duration::ZERO);
    assert_eq!((outcome.evicted, outcome.in_doubt), (10, 3));
    log.close().unwrap();

    let log = disk.open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    assert_eq!(log.stats(CHANNEL).waiting, 0);
    assert_eq!(log.letters_in_doubt(), EventSet::from([2, 3, 4]));
    let intent = reader.intents().remove(0);
    (log, reader, intent)
}

#[test]
fn letters_in_doubt_go_when_their_intent_turns_out_to_have_published_them() {
    let (log, reader, intent) = evicted_from_under_an_intent();
    let release = Release {
        delivered: intent.events,
        letters: Vec::new(),
        resolved: vec![intent.id],
    };
    reader.release(&release).unwrap();

    assert_eq!(helpers::lettered(&log), [0, 1, 5, 6, 7, 8, 9]);
    assert!(log.letters_in_doubt().is_empty());
}

#[test]
fn letters_in_doubt_are_the_only_copy_when_their_intent_published_nothing() {
    let (log, reader, intent) = evicted_from_under_an_intent();
    let release = Release {
        resolved: vec![intent.id],
        ..Release::default()
    };
    reader.release(&release).unwrap();
    reader.give_back(intent.events, None);

    assert_eq!(helpers::lettered(&log), Vec::from_iter(0..10));
    assert!(log.letters_in_doubt().is_empty());
    assert_eq!(helpers::empty(&log), []);
}
