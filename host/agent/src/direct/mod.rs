//! Runs a source's direct channels by the [`Protocol`].
//!
//! ```text
//!   the source's thread                    each sink's thread
//!   append ── Order::Write ──────────────→ write, and forget the events
//!   advance → Steps ── Seal, Publish ────→ seal, publish
//!               ├→ the group
//!               └→ the shelf
//! ```
//!
//! - All of a source's channels share one commit, and nothing is read while it is under way.
//! - An event is in memory only until its sink has written it. If the sink then fails, the term
//!   ends and the source reads again from the group's offsets.
//! - Each sink has a new [`session`] for each term, under the term's random id. So no two agents,
//!   even copies of one, choose the same name for anything.
//! - Nothing in the data directory is needed. Positions are copied there for the operator.

mod context;
mod letters;
mod notes;
mod session;
mod sink_runner;
mod sinks;
mod steps;

use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::direct::{Answer, Fate, Notice, Protocol};
use flumewasm_channel::{Record, Storage};
use flumewasm_event::{
    Backoff, Committed, Direct, Group, Position, Positions, Refusal, Standing, Ticket, one_line,
};
use flumewasm_sandbox::hash_of;
use parking_lot::Mutex;

use self::notes::TermNotes;
use self::session::TermContext;
pub(crate) use self::sink_runner::NO_SHELF;
pub(crate) use self::sinks::{DirectSink, QUEUE_BYTES, Sinks};
use self::steps::Steps;
use crate::pipeline::{Append, SourcePipeline};
use crate::shared::AgentContext;
use crate::worker::POLL_INTERVAL;

/// The longest that one call waits for the sinks, before the source may attend to its group.
const TURN: Duration = Duration::from_millis(500);

/// How soon offsets are committed behind which no sink holds anything.
const EMPTY_COMMIT: Duration = Duration::from_secs(1);

/// A sweep follows each claim. It is repeated for what a frozen agent leaves after it.
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

/// How soon a sweep is repeated that has failed, or has had to leave an intent for another heir.
const SWEEP_AGAIN: Backoff = Backoff::new(Duration::from_secs(1), SWEEP_INTERVAL);

/// The direct channels of one source.
pub(crate) struct Driver(Mutex<State>);

struct State {
    pipeline: Arc<SourcePipeline>,
    agent_context: Arc<AgentContext>,
    protocol: Protocol,
    steps: Steps,
    /// The group's name and its cluster's, once they are known.
    group: Option<(String, String)>,
    committed: Positions,
    /// The positions that have moved since.
    read: Positions,
    /// When the oldest of them moved.
    read_since: Option<Instant>,
    is_hurried: bool,
    sweep_at: Option<Instant>,
    sweeps: Backoff,
    /// When to take a step again that has failed.
    retry_at: Instant,
    retries: Backoff,
}

impl Driver {
    pub fn new(
        pipeline: Arc<SourcePipeline>,
        agent_context: Arc<AgentContext>,
        sinks: Sinks,
    ) -> Self {
        Self(Mutex::new(State {
            committed: pipeline.channels[0].log.positions(&pipeline.meter.name),
            pipeline,
            agent_context,
            protocol: Protocol::default(),
            steps: Steps::new(sinks),
            group: None,
            read: Positions::new(),
            read_since: None,
            is_hurried: false,
            sweep_at: None,
            sweeps: SWEEP_AGAIN,
            retry_at: Instant::now(),
            retries: Backoff::default(),
        }))
    }

    /// The positions that the group has accepted from this agent.
    pub fn committed(&self) -> Positions {
        self.0.lock().committed.clone()
    }

    /// Waits up to `timeout` until a reading can be appended.
    pub fn await_room(&self, timeout: Duration) -> Result<(), Refusal> {
        let state = self.0.lock();
        let sinks = &state.steps.sinks;
        let why = if state.protocol.is_busy() {
            "its direct channel is committing"
        } else if !sinks.await_room(Instant::now() + timeout) {
            "a sink has not taken its last events"
        } else {
            return Ok(());
        };
        let why = format!("{why}{}", sinks.faults());
        state.pipeline.meter.hold(&why);
        Err(Refusal::Held(why))
    }

    /// Closes the sinks, and waits for their threads.
    pub fn close(&self) {
        self.0.lock().steps.sinks.close();
    }
}

impl Append for Driver {
    fn append(&self, record: Record<'_>, _: Storage) -> Result<Ticket, Refusal> {
        let state = &mut *self.0.lock();
        state.steps.sinks.write(record.batch, record.routes);
        state.steps.add_letters(record.letters);
        let mut unclaimed = Vec::new();
        for (stream, position) in record.positions.iter().cloned() {
            match position {
                Some(position) if state.protocol.read(&stream, position.offset) => {
                    state.read.insert(stream, position);
                }
                _ => unclaimed.push((stream, position)),
            }
        }
        state.keep_positions(unclaimed);
        if state.protocol.has_uncommitted() {
            state.read_since.get_or_insert_with(Instant::now);
        }
        Ok(Ticket::default())
    }

    fn appended(&self) -> Positions {
        let state = self.0.lock();
        state
            .committed
            .clone()
            .into_iter()
            .chain(state.read.clone())
            .collect()
    }
}

impl Direct for Driver {
    fn inherit(&self, group: &mut dyn Group, streams: &[String]) -> Standing {
        let (state, deadline) = (&mut *self.0.lock(), Instant::now() + TURN);
        let standing = state.finish_task(group, deadline);
        if standing != Standing::Settled {
            return standing;
        }
        if state.group.is_none() {
            state.group = group.cluster().map(|it| (group.name().to_owned(), it));
        }
        if state.group.is_none() || !state.steps.await_sinks_and_shelf(deadline) {
            return Standing::Working;
        }
        state.protocol.inherit(streams.to_vec());
        state.finish_task(group, deadline)
    }

    fn claim(&self, starts: Positions) {
        let state = &mut *self.0.lock();
        let (group, cluster) = state.group.clone().expect("streams are inherited first");
        for (stream, start) in &starts {
            let key = hash_of(format!("{cluster}\n{group}\n{stream}").as_bytes());
            state.protocol.claim(stream, key[..16].into(), start.offset);
        }
        state.keep_positions(starts.into_iter().map(|(stream, it)| (stream, Some(it))));
        // The last measure was of other streams, or of offsets that were given up.
        state.pipeline.meter.lock().lag = Some(1);
        if state.protocol.term().is_none() {
            state.begin_term(&group, &cluster);
        }
        (state.sweep_at, state.sweeps) = (Some(Instant::now()), SWEEP_AGAIN);
    }

    fn advance(&self, group: &mut dyn Group) -> Standing {
        let (state, deadline) = (&mut *self.0.lock(), Instant::now() + TURN);
        loop {
            match state.finish_task(group, deadline) {
                Standing::Settled => {}
                Standing::Working if state.is_hopeless() => return Standing::Rewind,
                other => return other,
            }
            state.steps.add_letters(Vec::new());
            if state.is_commit_due() {
                state.protocol.cut();
            } else if state.sweep_at.take_if(|at| *at <= Instant::now()).is_some() {
                state.protocol.sweep();
            } else if state.protocol.has_uncommitted() {
                return Standing::Working;
            } else if !state.is_hurried || state.steps.sinks.await_idle(deadline) {
                state.is_hurried = false;
                return Standing::Settled;
            } else if state.is_hopeless() {
                return Standing::Rewind;
            } else {
                return Standing::Working;
            }
        }
    }

    fn hurry(&self) {
        let state = &mut *self.0.lock();
        if !std::mem::replace(&mut state.is_hurried, true) {
            state.retry_at = Instant::now();
        }
    }

    fn release(&self) {
        let state = &mut *self.0.lock();
        let protocol = std::mem::take(&mut state.protocol);
        if protocol.has_uncommitted() {
            let source = &state.pipeline.meter.name;
            tracing::info!("source `{source}` leaves what it has not committed to be read again");
            state.pipeline.steps.lock().chain.forget();
        }
        if protocol.term().is_some() || protocol.is_busy() || state.steps.sinks.has_failed() {
            state.steps.end_term();
        }
        state.read.clear();
        (state.read_since, state.sweep_at, state.is_hurried) = (None, None, false);
    }
}

impl State {
    fn begin_term(&mut self, group: &str, cluster: &str) {
        let (id, shelf) = (random_id(), self.steps.own_shelf());
        let Some(term) = self.protocol.begin_term(&id, shelf.url()) else {
            return;
        };
        // A topic that is created again has a new writer, which overtakes no intent of the old one.
        let anchor = self.committed.get(&term.anchor);
        let identity = anchor.map_or("", |it| &it.identity);
        let origin = &hash_of(format!("{cluster}\n{identity}").as_bytes())[..8];
        self.steps.begin_term(Arc::new(TermContext {
            writer: format!("{group}/{}/{origin}", term.anchor),
            notes: TermNotes::new(shelf, term.name.clone()),
            id,
        }));
    }

    fn is_commit_due(&self) -> bool {
        let Some(since) = self.read_since else {
            return false;
        };
        let due = self.steps.commit_due().unwrap_or(since + EMPTY_COMMIT);
        self.is_hurried || due <= Instant::now()
    }

    /// Whether a hand-over would only wait for a sink that keeps failing.
    fn is_hopeless(&self) -> bool {
        let may_give_up = !self.agent_context.once || self.agent_context.stop.is_raised();
        self.is_hurried && may_give_up && self.steps.sinks.keep_failing()
    }

    /// Takes the steps of the task under way, if there is one. It has settled once that has ended.
    fn finish_task(&mut self, group: &mut dyn Group, deadline: Instant) -> Standing {
        loop {
            if self.steps.sinks.has_failed() {
                return Standing::Rewind;
            }
            let Some(step) = self.protocol.step() else {
                return Standing::Settled;
            };
            if let Some(pause) = self.retry_at.checked_duration_since(Instant::now()) {
                std::thread::sleep(pause.min(POLL_INTERVAL));
                return Standing::Working;
            }
            let answer = match self.steps.take(step, group, deadline) {
                Ok(None) => return Standing::Working,
                Ok(Some(Answer::Committed(Committed::Refused))) => Err(None),
                Ok(Some(answer)) => Ok(answer),
                Err(error) => Err(error),
            };
            match answer {
                Ok(answer) => {
                    self.retries.reset();
                    let notice = self.protocol.answer(answer);
                    if let Some(standing) = notice.and_then(|it| self.heed(it)) {
                        return standing;
                    }
                }
                Err(error) => {
                    if let Some(error) = error {
                        (self.agent_context).report(&self.pipeline.meter, &error, false);
                    }
                    self.put_off();
                }
            }
        }
    }

    fn put_off(&mut self) {
        if self.protocol.is_sweeping() {
            self.protocol.put_off_sweep();
            self.sweep_at = Some(Instant::now() + self.sweeps.pause());
        } else {
            self.retry_at = Instant::now() + self.retries.pause();
        }
    }

    /// Returns what the source must do about a notice, if anything.
    fn heed(&mut self, notice: Notice) -> Option<Standing> {
        let meter = self.pipeline.meter.clone();
        match notice {
            Notice::Inherited => {}
            Notice::Swept(true) => self.sweep_at = Some(Instant::now() + SWEEP_INTERVAL),
            Notice::Swept(false) => self.sweep_at = Some(Instant::now() + self.sweeps.pause()),
            Notice::InDoubt => return Some(Standing::Rejoin),
            Notice::MayDouble(address, records) => {
                tracing::warn!(
                    "source `{}` reads {records} records again, which may double them: the intent \
                     {} in {} is gone, or could not all be published",
                    meter.name,
                    address.name,
                    one_line(&address.shelf)
                );
                meter.count("possibly_doubled", records);
            }
            Notice::Finished(_, Fate::Broken, _) | Notice::Committed(_, Fate::Broken, _) => {
                return Some(Standing::Rewind);
            }
            Notice::Finished(address, fate, records) => {
                let (source, intent) = (&meter.name, address.name);
                if fate == Fate::Published {
                    tracing::info!(
                        "source `{source}` has finished {intent}, with {records} records"
                    );
                    meter.count("intents_inherited", 1);
                } else {
                    tracing::info!("source `{source}` drops {intent}, which was never decided");
                }
            }
            Notice::Committed(..) => {
                self.steps.sinks.note_committed();
                self.read_since = None;
                let read = std::mem::take(&mut self.read);
                self.keep_positions(read.into_iter().map(|(stream, it)| (stream, Some(it))));
                meter.count("commits", 1);
                meter.clear_fault();
            }
        }
        None
    }

    fn keep_positions(&mut self, moves: impl IntoIterator<Item = (String, Option<Position>)>) {
        let mut has_changed = false;
        for (stream, position) in moves {
            has_changed |= self.committed.remove(&stream) != position;
            self.committed.extend(position.map(|it| (stream, it)));
        }
        if !has_changed {
            return;
        }
        let (log, source) = (&self.pipeline.channels[0].log, &self.pipeline.meter.name);
        if let Err(error) = log.replace_positions(source, self.committed.clone()) {
            tracing::debug!("source `{source}` has no copy of its positions: {error:#}");
        }
    }
}

fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}
