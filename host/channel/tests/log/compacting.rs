//! A few long-waiting events hold neither segments nor room.

use std::path::Path;
use std::time::{Duration, Instant};

use flumewasm_channel::disk::Disk;
use flumewasm_channel::{Limits, Members, Reader, Record, Storage, Tuning, Writer};
use flumewasm_event::{EventSet, Letter, Refusal, Sealed};

use crate::helpers::{self, CHANNEL, ROOMY, SMALL, SOURCE};
use crate::simulated::SimulatedDisk;

const SEGMENT: u64 = 16 << 10;
const TUNING: Tuning = Tuning {
    segment_bytes: SEGMENT,
    reserve_bytes: SEGMENT,
};
const LIMITS: Limits = Limits {
    max_bytes: 8 * SEGMENT,
    ..ROOMY
};

fn later() -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs(3600))
}

#[test]
fn stuck_events_fill_neither_their_channel_nor_the_disk_nor_memory() {
    for storage in [Storage::OnDisk, Storage::InMemory] {
        let disk = SimulatedDisk::new(0);
        let log = disk.open_log(TUNING);
        let (writer, reader) = (
            Writer::new(&log, SOURCE),
            Reader::new(&log, CHANNEL, "sink"),
        );
        let mut stuck = EventSet::new();
        for first in (0..30_000).step_by(200) {
            assert_eq!(log.await_room(CHANNEL, &LIMITS, Instant::now()), Ok(()));
            helpers::try_append(&writer, first..first + 200, storage).unwrap();
            stuck |= helpers::deliver_all_but(&reader, |number| number % 300 == 7);
            helpers::compact(&log);
            let segments = disk.machine().sizes("segment");
            assert!(segments.len() <= 8, "{segments:?}");
            assert!(segments.iter().sum::<u64>() < 7 * SEGMENT, "{segments:?}");
        }

        assert_eq!(
            Vec::from_iter(&stuck),
            Vec::from_iter((7..30_000).step_by(300))
        );
        reader.give_back(stuck, None);
        assert_eq!(
            helpers::empty(&log),
            Vec::from_iter((7..30_000).step_by(300))
        );
        assert_eq!(log.stats(CHANNEL).bytes, 0);
    }
}

#[test]
fn a_dead_sink_costs_the_disk_about_twice_its_own_events() {
    let disk = SimulatedDisk::new(0);
    let log = disk.open_log(TUNING);
    let writer = Writer::new(&log, SOURCE);
    let (dead, rest) = (0..240).partition(|index| index % 12 == 0);
    let routes = [
        ("dead", Members::Some(dead)),
        (CHANNEL, Members::Some(rest)),
    ];
    for first in (0..24_000).step_by(240) {
        let record = Record {
            batch: &helpers::batch_of(first..first + 240),
            routes: &routes,
            letters: Vec::new(),
            positions: &[],
            retire: EventSet::new(),
        };
        (writer.await_stored(writer.append(record, Storage::OnDisk).unwrap())).unwrap();
        assert_eq!(helpers::empty(&log).len(), 220);
        helpers::compact(&log);
    }

    // Each of its 2,000 events came in with about 31 bytes, and all of them with 750 KB.
    let charged = log.stats("dead").bytes;
    assert!((2000 * 20..2000 * 45).contains(&charged), "{charged}");
    let used: u64 = disk.machine().sizes("segment").iter().sum();
    assert!(used <= 2 * charged + 4 * SEGMENT, "{used}");
    let reader = Reader::new(&log, "dead", "sink");
    let batches = std::iter::from_fn(|| helpers::take(&reader).unwrap());
    let numbers = batches.flat_map(|taken| helpers::numbers_in(&taken));
    assert!(numbers.eq((0..24_000).step_by(12)));
}

#[test]
fn copied_events_keep_their_numbers_order_contents_and_intents_across_a_restart() {
    let disk = SimulatedDisk::new(0);
    let log = disk.open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..400);
    let held = helpers::deliver_all_but(&reader, |number| [3, 8].contains(&(number % 40)));
    let describe = |reader: &Reader| {
        let mut events = Vec::new();
        for taken in reader.reread(&held).unwrap() {
            events.extend(taken.iter().map(|(number, event)| {
                let letter = Letter::new(event, "");
                (number, event.arrived_ms(), letter)
            }));
        }
        events
    };
    let sealed = Sealed {
        intent: b"rename".into(),
        events: EventSet::from([43, 48, 203]),
    };
    let intents = reader.record_intents(vec![sealed]).unwrap();
    let (before, files) = (describe(&reader), disk.machine().sizes("segment").len());

    helpers::compact(&log);
    let charged = log.stats(CHANNEL).bytes;
    disk.machine().lose_power();
    let log = disk.open_log(SMALL);

    assert!(disk.machine().sizes("segment").len() < files * 2 / 3);
    let reader = Reader::new(&log, CHANNEL, "sink");
    assert_eq!(describe(&reader), before);
    assert_eq!(log.stats(CHANNEL).bytes, charged);
    assert_eq!(
        helpers::empty(&log),
        Vec::from_iter(held - &intents[0].events)
    );
    assert_eq!(reader.intents(), intents);
}

#[test]
fn a_disk_that_stuck_events_have_filled_is_freed() {
    let disk = SimulatedDisk::new(0);
    disk.machine().room = Some(3 * SEGMENT);
    let log = disk.open_log(TUNING);
    let (writer, reader) = (
        Writer::new(&log, SOURCE),
        Reader::new(&log, CHANNEL, "sink"),
    );
    let (mut stored, mut refusals) = (0, 0);
    while stored < 5000 {
        match helpers::try_append(&writer, stored..stored + 100, Storage::OnDisk) {
            Ok(_) => stored += 100,
            Err(refusal) => {
                assert!(matches!(refusal, Refusal::Held(_)), "{refusal}");
                refusals += 1;
                assert!(refusals < 50, "the source is held for ever at {stored}");
            }
        }
        let held = helpers::deliver_all_but(&reader, |number| number % 200 == 0);
        reader.give_back(held, later());
        while log.compact().unwrap_or(false) {}
    }
    assert!(refusals > 0);
    assert_eq!(log.stats(CHANNEL).waiting, 25);
}

#[test]
fn a_sink_that_reads_while_its_events_are_copied_forward_gets_each_once() {
    let log = SimulatedDisk::new(0).open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..3000);
    let mut held = helpers::deliver_all_but(&reader, |number| number % 30 == 0);

    let mut delivered = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| log.keep_compacted());
        while let Some(oldest) = held.min() {
            for taken in reader.reread(&held).unwrap().iter().take(1) {
                delivered.extend(helpers::numbers_in(taken));
            }
            held.remove(oldest);
            helpers::deliver(&reader, EventSet::from([oldest]));
        }
        log.close().unwrap();
    });

    assert_eq!(delivered, Vec::from_iter((0..3000).step_by(30)));
    assert_eq!(log.stats(CHANNEL).lost, 0);
}

#[test]
fn a_segment_that_cannot_be_read_keeps_no_other_from_being_compacted() {
    let disk = SimulatedDisk::new(0);
    disk.machine().room = Some(1 << 30);
    let log = disk.open_log(SMALL);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..900);
    let held = helpers::deliver_all_but(&reader, |number| number % 30 == 0);
    let mut segments = disk.list(Path::new("log")).unwrap();
    segments.retain(|name| name.starts_with("segment"));
    let unreadable = segments[segments.len() / 2].clone();
    disk.machine().unreadable = Some(Path::new("log").join(&unreadable));

    helpers::run_short_of_disk(&log);
    let steps = Vec::from_iter(segments.iter().map(|_| log.compact().ok()));

    assert!(steps.contains(&None), "{steps:?}");
    assert!(steps.contains(&Some(false)), "{steps:?}");
    let (names, ended) = (
        disk.list(Path::new("log")).unwrap(),
        &segments[..segments.len() - 1],
    );
    let left = Vec::from_iter(ended.iter().filter(|name| names.contains(name)));
    assert_eq!(left, [&unreadable]);
    disk.machine().unreadable = None;
    reader.give_back(held, None);
    assert_eq!(helpers::empty(&log), Vec::from_iter((0..900).step_by(30)));
}
