//! Takes a source's reading to the log. It waits for room, applies the limits, the interceptors and
//! the selector, and appends the result.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::{Members, Record, Stage, Storage, Writer};
use flumewasm_event::limits::MAX_HEADERS;
use flumewasm_event::{Batch, Event, EventSet, Letter, Positions, Reading, Refusal, Ticket};
use flumewasm_sandbox::{Chain, Intercepted};
use parking_lot::{Mutex, RwLock};

use crate::admission::{Admission, ChannelHandle, DeadLetterStore};
use crate::meter::Meter;
use crate::route::Router;
use crate::status::Totals;
use crate::swap_positions;
use crate::tap::Taps;
use crate::withdrawal::Withdrawal;

/// How long a stop waits for the search for events that make a plugin loop. The limit leaves a
/// source time to store its batch as dead letters before the stop gives up on its thread.
pub(crate) const SEARCH_AT_A_STOP: Duration = Duration::from_secs(15);

/// Where intercepted readings go: to a log, or to the sinks of direct channels.
pub(crate) trait Append {
    fn append(&self, record: Record<'_>, storage: Storage) -> Result<Ticket, Refusal>;

    /// The positions behind all that was appended.
    fn appended(&self) -> Positions;
}

impl Append for Writer {
    fn append(&self, record: Record<'_>, storage: Storage) -> Result<Ticket, Refusal> {
        Writer::append(self, record, storage)
    }

    fn appended(&self) -> Positions {
        self.positions()
    }
}

/// The part of a pipeline that only one batch uses at a time.
pub(crate) struct Steps {
    pub chain: Chain,
    pub router: Router,
}

/// What a replay adds to a reading.
#[derive(Default)]
pub(crate) struct Replays {
    /// The dead letters that the reading was made of.
    pub retire: EventSet,
    /// Those of them that the repairing plugin refused.
    pub unrepaired: Vec<(Stage, Letter)>,
}

pub(crate) struct SourcePipeline {
    pub meter: Arc<Meter>,
    pub channels: Vec<Arc<ChannelHandle>>,
    pub storage: Storage,
    pub max_event_size: usize,
    pub steps: Arc<Mutex<Steps>>,
    pub taps: Taps,
    pub letters: Arc<RwLock<DeadLetterStore>>,
}

/// Says which limit on size or headers an event exceeds, if any.
pub(crate) fn excess(event: Event<'_>, max_size: usize) -> Option<String> {
    let (size, headers) = (event.size(), event.headers().len());
    if size > max_size {
        return Some(format!(
            "the event has {size} bytes and `max-event-size` is {max_size}"
        ));
    }
    (headers > MAX_HEADERS)
        .then(|| format!("the event has {headers} headers and the limit is {MAX_HEADERS}"))
}

impl SourcePipeline {
    pub fn writer(&self) -> Writer {
        let required = self.steps.lock().router.required.clone();
        let optional = self
            .channels
            .iter()
            .zip(required)
            .filter(|(_, required)| !required);
        Writer::new(&self.channels[0].log, &self.meter.name)
            .with_optional(optional.map(|(handle, _)| handle.name.clone()).collect())
    }

    pub fn withdrawal(&self) -> Withdrawal<'_> {
        Withdrawal {
            source: &self.meter,
            channels: &self.channels,
        }
    }

    /// Says why no event can pass until an operator acts. With `--once` that ends the run.
    pub fn waits_for_an_operator(&self) -> Option<String> {
        let paused = || self.steps.try_lock()?.chain.ready().err();
        let full = self.letters.read().has_room().err();
        full.or_else(|| paused().map(|paused| paused.to_string()))
    }

    /// Stores a reading, and returns its ticket and how many dead letters came of it.
    pub fn submit(
        &self,
        writer: &dyn Append,
        reading: &Reading,
        replays: Option<Replays>,
        timeout: Duration,
    ) -> Result<(Ticket, u64), Refusal> {
        let deadline = Instant::now() + timeout;
        let Some(mut steps) = self.steps.try_lock_until(deadline) else {
            let why = self
                .meter
                .lock()
                .held
                .as_ref()
                .map(|held| held.message.clone());
            return Err(Refusal::Held(
                why.unwrap_or_else(|| "the source is busy".into()),
            ));
        };
        let admission = Admission::WaitUntil(deadline);
        let submitted = self.pass(&mut steps, writer, reading, replays, admission);
        parking_lot::MutexGuard::unlock_fair(steps);
        submitted.inspect_err(|refusal| self.wait_out(refusal, deadline))
    }

    /// Shows why the source is held back, if it is, and sleeps until `deadline`. Some refusals come
    /// at once, and the source would retry in a tight loop.
    pub fn wait_out(&self, refusal: &Refusal, deadline: Instant) {
        if let Refusal::Held(why) = refusal {
            self.meter.hold(why);
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        }
    }

    /// Stores what had arrived at a source that is stopping, without waiting for room.
    pub fn submit_past_limits(
        &self,
        writer: &Writer,
        reading: &Reading,
    ) -> Result<Ticket, Refusal> {
        let mut steps = self.steps.lock();
        let submitted = self.pass(&mut steps, writer, reading, None, Admission::PastLimits);
        parking_lot::MutexGuard::unlock_fair(steps);
        Ok(submitted?.0)
    }

    fn pass(
        &self,
        steps: &mut Steps,
        writer: &dyn Append,
        reading: &Reading,
        replays: Option<Replays>,
        admission: Admission,
    ) -> Result<(Ticket, u64), Refusal> {
        let is_replay = replays.is_some();
        let Replays { retire, unrepaired } = replays.unwrap_or_default();
        let received = (reading.batch.len() + reading.letters.len() + unrepaired.len()) as u64;
        let mut has_room = vec![true; self.channels.len()];
        if received > 0 {
            if !is_replay {
                self.letters
                    .read()
                    .admits(admission)
                    .map_err(Refusal::Held)?;
            }
            for (handle, _) in self
                .channels
                .iter()
                .zip(&steps.router.required)
                .filter(|(_, required)| **required)
            {
                handle.await_room(admission).map_err(Refusal::Held)?;
            }
            for (place, handle) in self
                .channels
                .iter()
                .enumerate()
                .filter(|(place, _)| !steps.router.required[*place])
            {
                has_room[place] = handle
                    .await_room(Admission::WaitUntil(Instant::now()))
                    .is_ok();
            }
        }

        let (input, oversized) = self.within_limits(&reading.batch);
        let mut sample = |after: usize, batch: &Batch| self.taps.offer(after, batch);
        let began = Instant::now();
        let ran = loop {
            let tap = self
                .taps
                .any()
                .then_some(&mut sample as &mut dyn FnMut(usize, &Batch));
            // A replay is not retried after a pause, so its search for poison events runs to the
            // end.
            if is_replay {
                break steps.chain.run(&input, tap);
            }
            let ran = steps.chain.run_in_turns(&input, tap);
            // A stopping source does not submit a batch twice, so a paused search is resumed here.
            let is_last_offer = matches!(admission, Admission::PastLimits);
            let goes_on = || steps.chain.ready().is_ok() && began.elapsed() < SEARCH_AT_A_STOP;
            if ran.is_ok() || !is_last_offer || !goes_on() {
                break ran;
            }
        };
        let mut intercepted = match (ran, admission) {
            (Ok(intercepted), _) => intercepted,
            (Err(paused), Admission::WaitUntil(_)) => {
                return Err(Refusal::Held(paused.to_string()));
            }
            (Err(paused), Admission::PastLimits) => {
                let reason = format!("the source had to stop while it was {paused}");
                Intercepted {
                    batch: Some(input.empty_like()),
                    letters: input.iter().map(|it| Letter::new(it, &reason)).collect(),
                    ..Intercepted::default()
                }
            }
        };
        (steps.router).screen(&self.meter.name, &mut steps.chain, &input, &mut intercepted);
        let batch = intercepted.batch.as_ref().unwrap_or(&input);
        let routed = steps.router.route(batch, &has_room);
        let mut routes: Vec<_> = self
            .channels
            .iter()
            .map(|handle| handle.name.as_str())
            .zip(routed.members)
            .collect();
        routes.retain(|(_, members)| *members != Members::Some(Vec::new()));

        let source = &self.meter.name;
        let unread = reading
            .letters
            .iter()
            .map(|letter| (Stage::Input(source.clone()), letter.clone()));
        let refused = oversized.into_iter().chain(intercepted.letters);
        let letters: Vec<_> = unread
            .chain(unrepaired)
            .chain(refused.map(|letter| (Stage::Source(source.clone()), letter)))
            .collect();
        let (lettered, reason) = (
            letters.len(),
            letters.last().map(|(_, letter)| letter.reason.clone()),
        );
        let changes = steps.chain.take_changes();
        if !changes.is_empty() {
            swap_positions::log(source, &changes, &writer.appended());
        }
        let entry = Record {
            batch,
            routes: &routes,
            letters,
            positions: &reading.positions,
            retire,
        };
        // A replayed letter has no source to read it again, so it never waits in memory.
        let appended = writer.append(
            entry,
            if is_replay {
                Storage::OnDisk
            } else {
                self.storage
            },
        );
        let ticket = appended.inspect_err(|_| steps.chain.forget())?;

        self.meter.lock().totals += Totals {
            batches: u64::from(received > 0),
            received,
            bytes: reading.batch.columns().bodies.len() as u64,
            added: intercepted.added,
            dropped: intercepted.dropped + routed.unrouted,
            passed_on: batch.len() as u64 - routed.unrouted,
            ..Totals::default()
        };
        if let Some(reason) = reason {
            self.meter.dead_letters(lettered, &reason);
        }
        if routed.skipped > 0 {
            self.meter.count("skipped_optional", routed.skipped);
        }
        if received > 0 {
            self.meter.clear_fault();
        }
        if let Some(batch) = intercepted.batch {
            steps.chain.recycle(batch);
        }
        Ok((ticket, lettered as u64))
    }

    /// Separates the events within the size and header limits from those past them.
    fn within_limits<'a>(&self, batch: &'a Batch) -> (Cow<'a, Batch>, Vec<Letter>) {
        let excess = |event: Event<'_>| excess(event, self.max_event_size);
        let columns = batch.columns();
        let small = batch.size() <= self.max_event_size && columns.text_ends.is_empty();
        if small || batch.iter().all(|event| excess(event).is_none()) {
            return (Cow::Borrowed(batch), Vec::new());
        }
        let (mut kept, mut letters) = (batch.empty_like(), Vec::new());
        for event in batch.iter() {
            match excess(event) {
                Some(reason) => letters.push(Letter::new(event, reason)),
                None => kept.push_event(event),
            }
        }
        (Cow::Owned(kept), letters)
    }
}
