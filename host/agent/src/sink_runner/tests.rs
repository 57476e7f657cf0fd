//! What the runner does about each kind of error, shown with a sink that fails to order.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;

use flumewasm_channel::disk::LocalDisk;
use flumewasm_channel::{Limits, Log, Members, Reader, Record, Storage, Tuning, Writer};
use flumewasm_event::testing::batch;
use flumewasm_event::{EventSet, Outcome, Progress, Sealed};
use parking_lot::{Mutex, RwLock};

use super::*;
use crate::admission::{ChannelHandle, ChannelWiring, DeadLetterStore};
use crate::meter::Meter;
use crate::shared::AgentContext;

const CHANNEL: &str = "spool";

/// Meets these errors in turn, and then works.
#[derive(Default)]
struct FailingSink {
    at_open: VecDeque<Error>,
    deferrals: VecDeque<Error>,
}

impl Sink for FailingSink {
    fn open(&mut self, _context: &Arc<dyn SinkContext>) -> Result<()> {
        self.at_open.pop_front().map_or(Ok(()), Err)
    }

    fn write(&mut self, taken: &Taken, progress: &mut Progress) -> Result<()> {
        match self.deferrals.pop_front() {
            Some(error) => progress.deferred.push((taken.numbers(), error)),
            None => progress.delivered |= taken.numbers(),
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
enum Ending {
    Delivered { faults: u64 },
    DeadLetter,
    AgentStopped(String),
}

/// That of a sink in a starting agent, whose channel holds one event.
pub(crate) fn context(directory: &tempfile::TempDir, once: bool) -> RunnerContext {
    let tuning = Tuning {
        segment_bytes: 4096,
        reserve_bytes: 1024,
    };
    let (log, _) = Log::open(Arc::new(LocalDisk), directory.path(), tuning).unwrap();
    let writer = Writer::new(&log, "source");
    let record = Record {
        batch: &batch(&[(&[], "event")]),
        routes: &[(CHANNEL, Members::All)],
        letters: Vec::new(),
        positions: &[],
        retire: EventSet::new(),
    };
    writer.append(record, Storage::OnDisk).unwrap();
    writer.finish().unwrap();

    let meter = Arc::new(Meter::new("sink", "out"));
    let agent = Arc::new(AgentContext {
        agent_id: "0123456789abcdef".into(),
        data_dir: directory.path().into(),
        once,
        lands_a_stretch: false,
        stop: Flag::default(),
        sink_names: Default::default(),
        starting: AtomicBool::new(true),
        refusal: Default::default(),
    });
    let wiring = ChannelWiring {
        limits: Limits {
            capacity: None,
            max_bytes: u64::MAX,
            min_free_bytes: 0,
        },
        sources: Vec::new(),
        sinks: vec![meter.clone()],
    };
    RunnerContext {
        meter,
        handle: Arc::new(ChannelHandle {
            direct: None,
            name: CHANNEL.into(),
            log: log.clone(),
            wiring: RwLock::new(wiring),
        }),
        reader: Reader::new(&log, CHANNEL, "out"),
        group: None,
        letters: Arc::new(RwLock::new(DeadLetterStore {
            logs: vec![log.clone()],
            max_bytes: u64::MAX,
        })),
        agent_context: agent,
    }
}

/// Runs `sink` until the event has left the channel, or the agent stops.
fn ending_of(sink: impl Sink + 'static, once: bool) -> Ending {
    let directory = tempfile::tempdir().unwrap();
    let context = context(&directory, once);
    let (agent, meter) = (context.agent_context.clone(), context.meter.clone());
    let log = context.handle.log.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| run(Box::new(sink), context, Vec::new(), &agent.stop));
        while !agent.stop.is_raised() && !log.await_empty(CHANNEL, POLL_INTERVAL) {}
        agent.stop.raise();
        log.wake();
    });

    let (totals, refusal) = (meter.lock().totals, agent.refusal.lock().take());
    match (refusal, totals.passed_on, totals.dead_lettered) {
        (Some((.., why)), 0, 0) => Ending::AgentStopped(why),
        (None, 0, 1) => Ending::DeadLetter,
        (None, 1, 0) => Ending::Delivered {
            faults: totals.faults,
        },
        other => panic!("{other:?}"),
    }
}

fn failing_to_open<const N: usize>(errors: [Error; N]) -> FailingSink {
    FailingSink {
        at_open: errors.into(),
        ..FailingSink::default()
    }
}

fn deferring(error: Error) -> FailingSink {
    FailingSink {
        deferrals: [error].into(),
        ..FailingSink::default()
    }
}

fn outage() -> Error {
    Error::retryable(Scope::Destination, "it is down")
}

fn no_table() -> Error {
    Error::settings("no table")
}

#[test]
fn only_an_error_of_the_settings_fails_the_start() {
    let ending = ending_of(failing_to_open([no_table()]), false);
    assert_eq!(ending, Ending::AgentStopped("no table".into()));
    for error in [outage(), Error::permanent(Scope::Destination, "too old")] {
        let ending = ending_of(failing_to_open([error]), false);
        assert_eq!(ending, Ending::Delivered { faults: 1 });
    }
}

#[test]
fn a_sink_that_has_been_failing_does_not_end_the_agent_once_it_finds_its_settings_wrong() {
    let ending = ending_of(failing_to_open([outage(), no_table()]), false);
    assert_eq!(ending, Ending::Delivered { faults: 2 });
}

#[test]
fn a_single_run_waits_out_a_retryable_error_and_ends_at_a_permanent_one() {
    let ending = ending_of(failing_to_open([outage()]), true);
    assert_eq!(ending, Ending::Delivered { faults: 1 });
    let ending = ending_of(failing_to_open([outage(), no_table()]), true);
    assert_eq!(ending, Ending::AgentStopped("no table".into()));
}

#[test]
fn deferred_events_are_dead_letters_only_if_they_or_their_partition_can_never_be_written() {
    for scope in [Scope::Event, Scope::Partition] {
        let ending = ending_of(deferring(Error::permanent(scope, "never")), false);
        assert_eq!(ending, Ending::DeadLetter);
    }
    for error in [
        Error::retryable(Scope::Partition, "over its quota"),
        Error::permanent(Scope::Table, "dropped"),
        Error::permanent(Scope::Destination, "too old"),
        no_table(),
    ] {
        let ending = ending_of(deferring(error), false);
        assert_eq!(ending, Ending::Delivered { faults: 1 });
    }
}

/// Seals four intents, whose key is their letter, and fails to publish the first at first.
struct OrderedSink {
    calls: Arc<Mutex<Vec<String>>>,
}

impl Sink for OrderedSink {
    fn write(&mut self, taken: &Taken, progress: &mut Progress) -> Result<()> {
        for name in ["a1", "b1", "b2", "a2"] {
            let events = (name == "a2").then(|| taken.numbers());
            let (intent, events) = (name.into(), events.unwrap_or_default());
            progress.sealed.push(Sealed { intent, events });
        }
        Ok(())
    }

    fn ordering_key(&self, intent: &[u8]) -> Option<String> {
        Some(char::from(intent[0]).into())
    }

    fn publish_all(&mut self, intents: &[&[u8]]) -> Vec<Result<Outcome>> {
        let published = |_| Ok(Outcome::Published(String::new()));
        let mut outcomes = Vec::from_iter(intents.iter().map(published));
        let mut calls = self.calls.lock();
        if calls.is_empty() {
            outcomes[0] = Err(outage());
        }
        calls.push(String::from_utf8(intents.join(&b' ')).unwrap());
        outcomes
    }
}

#[test]
fn intents_are_published_together_but_each_only_after_the_older_ones_with_its_key() {
    let calls = Arc::default();
    let sink = OrderedSink {
        calls: Arc::clone(&calls),
    };
    assert_eq!(ending_of(sink, false), Ending::Delivered { faults: 1 });
    assert_eq!(*calls.lock(), ["a1 b1", "b2", "a1", "a2"]);
}
