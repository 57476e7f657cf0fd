use flumewasm_channel::disk::LocalDisk;
use flumewasm_channel::{Limits, Members, Tuning};
use flumewasm_event::Origin;
use parking_lot::RwLock;
use tempfile::TempDir;

use super::*;
use crate::acceptance;
use crate::admission::ChannelWiring;

const STREAM: &str = "orders/0";

/// One run of an agent whose sources all feed the channels `a` and `b`. Dropping it is a kill.
struct Run {
    sources: Vec<Arc<Meter>>,
    channels: Vec<Arc<ChannelHandle>>,
}

impl Run {
    fn start(directory: &TempDir, sources: &[&str]) -> Self {
        let tuning = Tuning {
            segment_bytes: 1 << 20,
            reserve_bytes: 1024,
        };
        let (log, _) = Log::open(Arc::new(LocalDisk), directory.path(), tuning).unwrap();
        let sources = Vec::from_iter(sources.iter().map(|it| Arc::new(Meter::new("source", it))));
        let channel = |name: &str| {
            let wiring = ChannelWiring {
                limits: Limits {
                    capacity: None,
                    max_bytes: u64::MAX,
                    min_free_bytes: 0,
                },
                sources: sources.clone(),
                sinks: Vec::new(),
            };
            Arc::new(ChannelHandle {
                name: name.into(),
                log: log.clone(),
                wiring: RwLock::new(wiring),
                direct: None,
            })
        };
        let channels = vec![channel("a"), channel("b")];
        Self { sources, channels }
    }

    fn source(&self, index: usize) -> Withdrawal<'_> {
        Withdrawal {
            source: &self.sources[index],
            channels: &self.channels,
        }
    }

    /// Has a source take the stream up, and read these offsets into one channel.
    fn claim_and_read(&self, index: usize, offsets: Range<u64>, channel: &str) {
        let source = self.source(index);
        source.source.lock().acceptance.accept(STREAM, u64::MAX);
        acceptance::begin_append(source).unwrap();
        self.append(&source.source.name, &events(offsets), channel);
    }

    fn replay(&self, offsets: Range<u64>, channel: &str, accepted: u64) {
        let (events, accepted) = (events(offsets), [(STREAM.to_owned(), accepted)].into());
        let append = || {
            self.append("", &events, channel);
            Ok(())
        };
        spare_replayed(self.source(0).log(), &events, &accepted, append).unwrap();
    }

    fn append(&self, source: &str, batch: &Batch, channel: &str) {
        let record = Record {
            batch,
            routes: &[(channel, Members::All)],
            letters: Vec::new(),
            positions: &[(STREAM.into(), Some(Position::default()))],
            retire: EventSet::new(),
        };
        let writer = Writer::new(self.source(0).log(), source);
        writer.append(record, Storage::OnDisk).unwrap();
        writer.finish().unwrap();
    }

    /// Returns how many offsets were withdrawn, and how many events then wait in each channel.
    fn withdraw(&self, offsets: Range<u64>) -> (u64, [u64; 2]) {
        let withdrawn = self.source(0).withdraw(&[(STREAM.into(), offsets)].into());
        let waiting = |name| Evictor::new(self.source(0).log(), name).waiting().len();
        (withdrawn.unwrap().values().sum(), ["a", "b"].map(waiting))
    }
}

fn events(offsets: Range<u64>) -> Batch {
    let mut batch = Batch::new();
    let stream = batch.stream(STREAM);
    for offset in offsets {
        batch.push(Origin { stream, offset }, b"");
    }
    batch
}

/// Has `first_run` fill the channels, and withdraws the offsets 4 to 9 after a kill.
fn withdrawn_after(sources: &[&str], first_run: impl FnOnce(&Run)) -> (u64, [u64; 2]) {
    let directory = tempfile::tempdir().unwrap();
    first_run(&Run::start(&directory, sources));
    Run::start(&directory, &sources[..1]).withdraw(4..10)
}

#[test]
fn an_earlier_topics_events_stay_whichever_channel_the_later_ones_went_to() {
    for (channel, left) in [("a", [24, 0]), ("b", [20, 4])] {
        let outcome = withdrawn_after(&["in"], |run| {
            run.claim_and_read(0, 0..20, "a");
            run.claim_and_read(0, 0..10, channel);
        });
        assert_eq!(outcome, (6, left));
    }
}

#[test]
fn another_sources_events_stay_though_that_source_has_been_removed() {
    let outcome = withdrawn_after(&["in", "twin"], |run| {
        run.claim_and_read(0, 0..10, "a");
        run.claim_and_read(1, 0..10, "b");
    });
    assert_eq!(outcome, (0, [10, 10]));
}

#[test]
fn a_replay_of_accepted_records_does_not_hinder_a_withdrawal() {
    let outcome = withdrawn_after(&["in"], |run| {
        run.claim_and_read(0, 0..10, "a");
        run.replay(1..4, "a", 4);
    });
    assert_eq!(outcome, (6, [7, 0]));
}

#[test]
fn replayed_letters_of_an_earlier_topic_stay() {
    let outcome = withdrawn_after(&["in"], |run| {
        run.claim_and_read(0, 0..10, "a");
        run.replay(4..5, "b", 4);
    });
    assert_eq!(outcome, (0, [10, 1]));
}
