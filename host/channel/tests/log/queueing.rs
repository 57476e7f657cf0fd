//! Who gets which events, and when a channel is full.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::{
    Full, Limits, Log, Members, Next, Permit, Reader, Record, Storage, Tuning, Writer,
};
use flumewasm_event::{Batch, EventSet, Origin, Refusal, Sealed};

use crate::helpers::{self, CHANNEL, ROOMY, SMALL, SOURCE};
use crate::simulated::SimulatedDisk;

fn open(disk: &SimulatedDisk) -> Arc<Log> {
    disk.open_log(SMALL)
}

fn room(log: &Log, limits: Limits) -> Result<(), Full> {
    log.await_room(CHANNEL, &limits, Instant::now())
}

#[test]
fn competing_sinks_never_get_the_same_event() {
    let log = open(&SimulatedDisk::new(0));
    helpers::store(&log, 0..2000);

    let mut delivered = std::thread::scope(|scope| {
        let sinks = [(); 3].map(|()| scope.spawn(|| helpers::empty(&log)));
        sinks.map(|sink| sink.join().unwrap()).concat()
    });

    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(0..2000));
}

#[test]
fn capacity_counts_only_events_that_no_sink_has_taken() {
    let log = open(&SimulatedDisk::new(0));
    let limits = Limits {
        capacity: Some(5),
        ..ROOMY
    };
    assert_eq!(
        room(&log, limits),
        Ok(()),
        "an empty channel admits any batch"
    );
    helpers::store(&log, 0..10);
    assert_eq!(room(&log, limits), Err(Full::Capacity));

    helpers::take(&Reader::new(&log, CHANNEL, "sink")).unwrap();

    assert_eq!(room(&log, limits), Ok(()));
}

#[test]
fn a_channel_at_its_size_orders_its_sinks_to_publish() {
    for storage in [Storage::OnDisk, Storage::InMemory] {
        let log = open(&SimulatedDisk::new(0));
        let (reader, limits) = (
            Reader::new(&log, CHANNEL, "sink"),
            Limits {
                max_bytes: 100,
                ..ROOMY
            },
        );
        helpers::try_append(&Writer::new(&log, SOURCE), 0..10, storage).unwrap();
        let held = helpers::take(&reader).unwrap().unwrap().numbers();

        assert_eq!(room(&log, limits), Err(Full::Size));

        let next = reader.take(Instant::now(), held.min(), &|| Permit::Take);
        assert!(matches!(next, Ok(Next::Publish)));
        helpers::deliver(&reader, held);
        assert_eq!(room(&log, limits), Ok(()));
    }
}

#[test]
fn deferred_events_let_later_ones_pass() {
    let log = open(&SimulatedDisk::new(0));
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..20);
    let first = helpers::take(&reader).unwrap().unwrap().numbers();

    reader.give_back(first, Some(Instant::now() + Duration::from_secs(3600)));

    assert_eq!(helpers::empty(&log), Vec::from_iter(10..20));
    assert_eq!(log.stats(CHANNEL).waiting, 10);
}

#[test]
fn retries_that_are_always_due_starve_neither_fresh_events_nor_an_order_to_publish() {
    let log = open(&SimulatedDisk::new(0));
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..200);
    let (stuck, limits) = (
        50,
        Limits {
            max_bytes: 1,
            ..ROOMY
        },
    );
    assert_eq!(room(&log, limits), Err(Full::Size));

    let (mut held, mut retries) = (EventSet::new(), 0);
    while let Next::Write(taken) = reader
        .take(Instant::now(), held.min(), &|| Permit::Take)
        .unwrap()
    {
        if taken.first < stuck {
            reader.give_back(taken.numbers(), Some(Instant::now()));
            retries += 1;
            assert!(retries < 100, "nothing else gets a turn");
        } else {
            held |= taken.numbers();
        }
    }

    assert_eq!(Vec::from_iter(held), Vec::from_iter(stuck..200));
    assert_eq!(log.stats(CHANNEL).untaken, stuck);
}

#[test]
fn events_under_an_intent_stay_reserved_across_a_restart() {
    let disk = SimulatedDisk::new(0);
    let log = open(&disk);
    let reader = Reader::new(&log, CHANNEL, "sink");
    helpers::store(&log, 0..20);
    let events = helpers::take(&reader).unwrap().unwrap().numbers();
    let intent = b"rename".into();
    let intents = reader
        .record_intents(vec![Sealed { intent, events }])
        .unwrap();

    let log = open(&disk);

    assert_eq!(helpers::empty(&log), Vec::from_iter(10..20));
    assert_eq!(Reader::new(&log, CHANNEL, "other").intents(), intents);
}

#[test]
fn memory_positions_advance_only_over_the_unbroken_published_prefix() {
    let log = open(&SimulatedDisk::new(0));
    let (writer, reader) = (
        Writer::new(&log, SOURCE),
        Reader::new(&log, CHANNEL, "sink"),
    );
    let [first, second, _] = [0..10, 10..20, 20..30].map(|numbers| {
        helpers::try_append(&writer, numbers, Storage::InMemory).unwrap();
        helpers::take(&reader).unwrap().unwrap().numbers()
    });

    helpers::deliver(&reader, second);
    assert!(writer.settled_positions().is_empty());
    helpers::deliver(&reader, first);
    assert_eq!(writer.settled_positions()["input"].offset, 20);
}

#[test]
fn memory_positions_stop_at_each_stuck_batch_among_many_published_ones() {
    let log = open(&SimulatedDisk::new(0));
    let (writer, reader) = (
        Writer::new(&log, SOURCE),
        Reader::new(&log, CHANNEL, "sink"),
    );
    let mut stuck = Vec::new();
    for number in 0..90 {
        helpers::try_append(&writer, number..number + 1, Storage::InMemory).unwrap();
        let events = helpers::take(&reader).unwrap().unwrap().numbers();
        match number % 30 {
            0 => stuck.push(events),
            _ => helpers::deliver(&reader, events),
        }
    }

    assert!(writer.settled_positions().is_empty());
    for (events, reached) in stuck.into_iter().zip([30, 60, 90]) {
        helpers::deliver(&reader, events);
        assert_eq!(writer.settled_positions()["input"].offset, reached);
    }
}

#[test]
fn positions_outlive_their_segments_and_the_disk_is_freed() {
    let dir = tempfile::tempdir().unwrap();
    let (log, _) = helpers::open(dir.path(), SMALL);
    helpers::store(&log, 0..500);
    helpers::empty(&log);

    let (log, _) = helpers::open(dir.path(), SMALL);

    assert_eq!(helpers::resumes_at(&Writer::new(&log, SOURCE)), 500);
    assert_eq!(helpers::files(dir.path(), "segment").len(), 1);
}

#[test]
fn a_full_disk_holds_the_source_back_and_still_drains() {
    let disk = SimulatedDisk::new(0);
    disk.machine().room = Some(64 << 10);
    let tuning = Tuning {
        segment_bytes: 8 << 10,
        reserve_bytes: 8 << 10,
    };
    let log = disk.open_log(tuning);
    let (writer, mut stored) = (Writer::new(&log, SOURCE), 0);

    // The source tries again and again, as it does when it is held back.
    for _ in 0..1000 {
        match helpers::try_append(&writer, stored..stored + 10, Storage::OnDisk) {
            Ok(_) => stored += 10,
            Err(refusal) => assert!(matches!(refusal, Refusal::Held(_)), "{refusal}"),
        }
    }

    assert!((500..5000).contains(&stored), "{stored}");
    assert_eq!(helpers::empty(&log), Vec::from_iter(0..stored));
    helpers::try_append(&writer, stored..stored + 10, Storage::OnDisk).unwrap();
}

#[test]
fn opening_reads_no_more_for_a_longer_backlog() {
    let calls_to_open = |events| {
        let disk = SimulatedDisk::new(0);
        let log = open(&disk);
        helpers::store(&log, 0..events);
        log.close().unwrap();
        let before = disk.machine().calls;
        assert_eq!(open(&disk).stats(CHANNEL).waiting, events);
        disk.machine().calls - before
    };
    assert_eq!(calls_to_open(100), calls_to_open(5000));
}

#[test]
fn a_source_that_never_waits_learns_of_a_failed_sync_when_it_finishes() {
    let disk = SimulatedDisk::new(0);
    let writer = Writer::new(&open(&disk), SOURCE);
    helpers::append_unsynced(&writer, 0..10, Storage::OnDisk).unwrap();
    let next_call = disk.machine().calls;
    disk.machine().fail_at = Some(next_call);
    assert!(matches!(writer.finish(), Err(Refusal::Broken(_))));
}

#[test]
fn the_log_stays_cached_until_its_slowest_channel_has_read_it() {
    const MIB: usize = 1 << 20;
    let disk = SimulatedDisk::new(0);
    let tuning = Tuning {
        segment_bytes: u64::MAX,
        ..SMALL
    };
    let log = disk.open_log(tuning);
    let (writer, mut batch) = (Writer::new(&log, SOURCE), Batch::new());
    let stream = batch.stream("input");
    batch.push(Origin { stream, offset: 0 }, &vec![b'x'; MIB]);
    for _ in 0..6 {
        let record = Record {
            batch: &batch,
            routes: &[("quick", Members::All), ("slow", Members::All)],
            letters: Vec::new(),
            positions: &[],
            retire: EventSet::new(),
        };
        let ticket = writer.append(record, Storage::OnDisk).unwrap();
        writer.await_stored(ticket).unwrap();
    }

    let uncached_after = |channel| {
        let reader = Reader::new(&log, channel, channel);
        let batches = std::iter::from_fn(|| helpers::take(&reader).unwrap());
        assert_eq!(batches.count(), 6);
        disk.machine().uncached as usize / MIB
    };
    assert_eq!(uncached_after("quick"), 0);
    // All before the fourth batch, which reaches the first step.
    assert_eq!(uncached_after("slow"), 3);
}
