//! What a memory channel keeps through a stop.

use std::ops::Range;
use std::sync::Arc;

use flumewasm_channel::{Log, Members, Reader, Record, Storage, Writer};
use flumewasm_event::{EventSet, Position, Sealed};

use crate::helpers::{self, CHANNEL, SMALL, SOURCE};
use crate::simulated::SimulatedDisk;

fn open(disk: &SimulatedDisk) -> Arc<Log> {
    disk.open_log(SMALL)
}

/// Appends as a network source does, with no position.
fn receive(log: &Arc<Log>, numbers: Range<u64>) {
    let record = Record {
        batch: &helpers::batch_of(numbers),
        routes: &[(CHANNEL, Members::All)],
        letters: Vec::new(),
        positions: &[],
        retire: EventSet::new(),
    };
    let writer = Writer::new(log, "network");
    writer.append(record, Storage::InMemory).unwrap();
}

#[test]
fn only_undelivered_events_that_no_source_reads_again_are_spilled() {
    let disk = SimulatedDisk::new(0);
    let log = open(&disk);
    receive(&log, 100..110);
    helpers::try_append(&Writer::new(&log, SOURCE), 0..10, Storage::InMemory).unwrap();
    receive(&log, 110..120);
    let reader = Reader::new(&log, CHANNEL, "sink");
    let taken = helpers::take(&reader).unwrap().unwrap();
    helpers::deliver(&reader, taken.numbers().iter().take(4).collect());
    assert_eq!(log.unrepeatable_in_memory(CHANNEL), 16);

    assert_eq!(log.spill_memory(CHANNEL).unwrap(), 16);

    let stats = log.stats(CHANNEL);
    let figures = (stats.queued, stats.delivered, stats.waiting, stats.lost);
    assert_eq!(figures, (30, 4, 26, 0));
    log.close().unwrap();
    let log = open(&disk);
    assert_eq!(helpers::empty(&log), Vec::from_iter(104..120));
    assert_eq!(helpers::resumes_at(&Writer::new(&log, SOURCE)), 0);
}

#[test]
fn an_optional_channel_spills_nothing_that_a_required_one_has_its_source_read_again() {
    let log = open(&SimulatedDisk::new(0));
    let record = Record {
        batch: &helpers::batch_of(0..10),
        routes: &[(CHANNEL, Members::All), ("optional", Members::All)],
        letters: Vec::new(),
        positions: &[("file".into(), Some(Position::default()))],
        retire: EventSet::new(),
    };
    let writer = Writer::new(&log, SOURCE).with_optional(vec!["optional".into()]);
    writer.append(record, Storage::InMemory).unwrap();
    assert_eq!(log.stats("optional").waiting, 10);
    assert_eq!(log.spill_memory("optional").unwrap(), 0);
}

#[test]
fn spilled_events_stay_reserved_for_the_intent_that_names_them() {
    let disk = SimulatedDisk::new(0);
    let log = open(&disk);
    for first in [0, 10, 20] {
        receive(&log, first..first + 10);
    }
    let reader = Reader::new(&log, CHANNEL, "sink");
    let take = || helpers::take(&reader).unwrap().unwrap().numbers();
    let sealed = Sealed {
        intent: b"rename".into(),
        events: take() | take(),
    };
    reader.record_intents(vec![sealed]).unwrap();

    assert_eq!(log.spill_memory(CHANNEL).unwrap(), 30);

    log.close().unwrap();
    let log = open(&disk);
    assert_eq!(helpers::empty(&log), Vec::from_iter(20..30));
    let reader = Reader::new(&log, CHANNEL, "sink");
    reader.give_back(reader.intents().remove(0).events, None);
    assert_eq!(helpers::empty(&log), Vec::from_iter(0..20));
}
