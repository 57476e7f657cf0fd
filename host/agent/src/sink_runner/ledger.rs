//! Accounts for the events that a sink was given, and records in the channel what became of them.

use std::sync::Arc;
use std::time::Instant;

use flumewasm_channel::{Intent, Release};
use flumewasm_event::{Classify, Error, EventSet, Progress, Result, Scope, Taken};

use super::RunnerContext;
use super::rejections::Rejections;
use super::retry::RetrySchedule;
use crate::acceptance;

pub(super) struct Ledger {
    context: Arc<RunnerContext>,
    /// What the sink has reported since the last record.
    pub progress: Progress,
    /// The events whose fate is not yet recorded, other than the rejected ones.
    held: EventSet,
    /// Those of `held` that are tombstones, which this sink has no form for.
    tombstones: EventSet,
    rejections: Rejections,
    retries: RetrySchedule,
    has_published: bool,
    /// Whether events were deferred since the channel was last seen empty.
    has_deferred: bool,
}

impl Ledger {
    pub fn new(context: Arc<RunnerContext>) -> Self {
        Self {
            context,
            progress: Progress::default(),
            held: EventSet::new(),
            tombstones: EventSet::new(),
            rejections: Rejections::default(),
            retries: RetrySchedule::default(),
            has_published: false,
            has_deferred: false,
        }
    }

    pub fn held(&self) -> &EventSet {
        &self.held
    }

    /// Whether rejected events wait for room among the dead letters.
    pub fn waits_for_room(&self) -> bool {
        self.rejections.is_blocked()
    }

    /// Whether some of the sink's work waits, so that its last error still stands.
    pub fn is_troubled(&self) -> bool {
        self.retries.is_pending() || self.waits_for_room()
    }

    /// Whether something may change that brings the sink no event: room among the dead letters, or
    /// the eviction of what it has deferred.
    pub fn needs_polling(&self) -> bool {
        self.has_deferred || self.waits_for_room()
    }

    /// Withdraws the error of deferred events that have left the channel by another way.
    pub fn forget_departed(&mut self) {
        if self.has_deferred && self.context.is_channel_empty() {
            self.has_deferred = false;
            self.context.meter.clear_fault();
        }
    }

    /// Whether events were published since the last call.
    pub fn take_has_published(&mut self) -> bool {
        std::mem::take(&mut self.has_published)
    }

    pub fn hold(&mut self, taken: &Taken) {
        self.held |= taken.numbers();
    }

    /// Takes the tombstones out of `taken`. The next record releases them.
    pub fn skip_tombstones(&mut self, taken: &mut Taken) {
        let is_tombstone = |index: &mut u32| taken.batch.event(*index as usize).is_tombstone();
        let tombstones = taken.indexes.extract_if(.., is_tombstone);
        (self.tombstones).extend(tombstones.map(|index| taken.first + u64::from(index)));
    }

    /// Reports that an intent has failed, and returns when to try again.
    pub fn postpone(&mut self, error: &Error) -> Instant {
        let context = &self.context;
        context.agent_context.report(&context.meter, error, false);
        self.retries.schedule()
    }

    /// Records what the sink has reported, and hands each new intent to `to_publish`.
    pub fn record(&mut self, mut to_publish: impl FnMut(Intent)) -> Result<()> {
        self.await_acceptance()?;
        let progress = std::mem::take(&mut self.progress);
        let tombstones = std::mem::take(&mut self.tombstones);
        for (number, reason) in progress.rejected {
            self.reject(number, reason);
        }
        for (events, error) in progress.deferred {
            self.defer(events, &error);
        }
        if !progress.sealed.is_empty() {
            let recorded = self.context.reader.record_intents(progress.sealed);
            let mut sealed = EventSet::new();
            for intent in recorded.retryable(Scope::Destination)? {
                sealed |= &intent.events;
                to_publish(intent);
            }
            // Taking out one intent's events at a time would leave many short runs, which are slow.
            self.held -= sealed;
            self.held.optimize();
        }

        let release = Release {
            delivered: progress.delivered | &tombstones,
            letters: self.rejections.letters_that_fit(&self.context)?,
            ..Release::default()
        };
        if !release.delivered.is_empty() || !release.letters.is_empty() {
            self.release(&release, tombstones.len())?;
            self.held -= &release.delivered;
        }
        self.rejections.settle(&release.letters, &self.context);
        Ok(())
    }

    /// Waits until the sources' groups have accepted what is sealed. If another agent reads some of
    /// the held events, it drops all that is sealed, as a crash would, and fails the sink.
    fn await_acceptance(&mut self) -> Result<()> {
        let (handle, sealed) = (&self.context.handle, self.progress.sealed.iter());
        if let Some(last) = sealed.filter_map(|it| it.events.max()).max() {
            acceptance::await_accepted(handle, last);
        }
        let withdrawn = acceptance::withdrawn_among(handle, &self.held);
        if withdrawn.is_empty() {
            return Ok(());
        }
        self.progress = Progress {
            delivered: std::mem::take(&mut self.progress.delivered),
            ..Progress::default()
        };
        self.held -= &withdrawn;
        let count = withdrawn.len();
        let why = format!("it begins again without {count} events that another agent has read");
        Err(Error::retryable(Scope::Destination, why))
    }

    fn reject(&mut self, number: u64, reason: String) {
        self.held.remove(number);
        self.rejections.add(number, reason);
    }

    fn defer(&mut self, events: EventSet, error: &Error) {
        // A wider error is no fault of these events, and they can land once it is mended.
        if !error.is_retryable() && matches!(error.scope(), Scope::Event | Scope::Partition) {
            let reason = error.to_string();
            for number in events {
                self.reject(number, reason.clone());
            }
        } else {
            self.held -= &events;
            self.has_deferred = true;
            let meter = &self.context.meter;
            meter.fault(error);
            if self.context.agent_context.once && !error.is_retryable() {
                let stuck = &mut meter.lock().stuck;
                stuck.events |= &events;
                stuck.why = error.to_string();
            }
            (self.context.reader).give_back(events, Some(self.retries.schedule()));
        }
    }

    /// Records and counts a release. Of the events that it calls delivered, `skipped` were
    /// tombstones.
    pub fn release(&mut self, release: &Release, skipped: u64) -> Result<()> {
        let RunnerContext { meter, reader, .. } = &*self.context;
        reader.release(release).retryable(Scope::Destination)?;
        let published = release.delivered.len() - skipped;
        meter.lock().totals.passed_on += published;
        if skipped > 0 {
            meter.lock().totals.dropped += skipped;
            meter.count("tombstones_skipped", skipped);
        }
        if let Some((_, letter)) = release.letters.last() {
            meter.dead_letters(release.letters.len(), &letter.reason);
        }
        if published > 0 {
            self.has_published = true;
            if !self.is_troubled() || self.context.is_channel_empty() {
                meter.clear_fault();
            }
        }
        Ok(())
    }

    /// Returns to the channel every event that is not under an intent.
    pub fn give_back_all(&mut self) {
        let rejected = std::mem::take(&mut self.rejections).numbers();
        let events = std::mem::take(&mut self.held) | rejected;
        self.context.reader.give_back(events, None);
    }
}
