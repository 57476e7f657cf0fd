//! One step of a chain, shared by the source's thread and the operator's commands.
//!
//! - The source holds `active` while it judges a batch, so a batch sees one version.
//! - Whoever else wants `active` takes `turnstile` first. That holds the source at its next
//!   batch, and ends a long search for poison events.
//! - Nothing slow is done under `active` by anyone but the source: versions are started before
//!   they are put in, and dropped after they are taken out.

mod monitor;
mod probation;
mod sample;
mod versions;

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use flumewasm_event::Batch;
use flumewasm_json::index::Index;
use parking_lot::Mutex;

use crate::guest::{StepContext, thread_time};
use crate::paused::Paused;
use crate::runner::{Identify, RunError, SearchOptions};
use crate::settings::Interceptor;
use crate::status::{EventCounts, PluginStatus, Swap};
use crate::track_record::TrackRecord;
use crate::version::{ChainOptions, Version};
use monitor::StepMonitor;
pub use probation::Probation;
pub use sample::{Sample, SampleRequest};
pub use versions::{ActiveVersions, Judgement, ProbationEnd};

/// The settings and context of a step, which stay the same whichever version serves it.
pub struct StepSpec {
    pub source: String,
    pub index: usize,
    pub wanted: Interceptor,
    pub options: ChainOptions,
    pub step_context: Arc<StepContext>,
}

/// What a step needs of the sandbox while it judges a batch. It is called on the source's thread.
pub trait Supervise {
    /// Whether the agent is stopping. It is asked after each failed call.
    fn is_closing(&self) -> bool;

    /// Whether events that a plugin fails are logged. A trial shows each one's dead letter instead.
    fn warns_of_failures(&self) -> bool;

    /// Has the track records saved, without making the caller wait for the disk.
    fn save_soon(&self);

    /// It is called before the batch that ended the probation goes on.
    fn probation_ended(&self, end: ProbationEnd);
}

pub struct Step {
    pub spec: StepSpec,
    active: Mutex<ActiveVersions>,
    turnstile: Mutex<()>,
    monitor: Mutex<StepMonitor>,
    sample_request: Mutex<Option<SampleRequest>>,
}

impl Step {
    pub fn new(spec: StepSpec, active: ActiveVersions) -> Self {
        Self {
            monitor: Mutex::new(StepMonitor::new(&spec.source, spec.index, &active)),
            spec,
            active: Mutex::new(active),
            turnstile: Mutex::new(()),
            sample_request: Mutex::new(None),
        }
    }

    pub fn version(&self) -> Arc<Version> {
        Arc::clone(self.monitor.lock().version())
    }

    pub fn on_probation(&self) -> bool {
        self.monitor.lock().on_probation()
    }

    pub fn take_unsaved(&self) -> Option<(String, TrackRecord)> {
        self.monitor.lock().take_unsaved()
    }

    pub fn count(&self, events: EventCounts) {
        self.monitor.lock().add_events(events);
    }

    pub fn status(&self, swaps_of: impl FnOnce(&str) -> Vec<Swap>) -> PluginStatus {
        let monitor = self.monitor.lock();
        monitor.status(swaps_of(&monitor.version().name))
    }

    /// It replaces any request that is still unanswered.
    pub fn request_sample(&self, request: SampleRequest) {
        *self.sample_request.lock() = Some(request);
    }

    /// Puts `active` into service.
    pub fn replace(&self, active: ActiveVersions) {
        self.between_batches(|serving| {
            self.monitor.lock().note_swap();
            mem::replace(serving, active)
        });
    }

    pub fn end_probation(&self) {
        self.between_batches(|active| active.probation.take());
    }

    /// Discards instances, so that a plugin that drops repeats does not take the next offer for one.
    pub fn forget(&self) {
        self.between_batches(ActiveVersions::forget);
    }

    /// Lets the plugin try again if it is broken.
    pub fn clear_broken(&self) {
        if self.monitor.lock().paused().is_some() {
            self.between_batches(|active| active.current.clear_broken());
        }
    }

    /// Changes the active versions between two batches. `change` returns what it takes out, so that
    /// the caller drops that after the locks are released.
    fn between_batches<T>(&self, change: impl FnOnce(&mut ActiveVersions) -> T) -> T {
        let _turn = self.turnstile.lock();
        let mut active = self.active.lock();
        let taken = change(&mut active);
        self.monitor.lock().refresh(&active);
        taken
    }

    /// Refuses, at almost no cost, while the plugin is known to be broken.
    pub fn ready(&self) -> Result<(), Paused> {
        let paused = self.monitor.lock().paused().cloned();
        match paused {
            Some(paused) if self.active.lock().current.is_broken() => Err(paused),
            _ => Ok(()),
        }
    }

    /// With `identify`, a long search for poison events is broken off until the next offer.
    pub fn judge(
        &self,
        batch: &Batch,
        index: &Arc<Index>,
        identify: Option<Identify<'_>>,
        supervisor: &impl Supervise,
    ) -> Result<Judgement, Paused> {
        if let Some(request) = self.sample_request.lock().take() {
            request.answer(batch);
        }
        let options = SearchOptions {
            interrupted: &|| self.turnstile.is_locked() || supervisor.is_closing(),
            identify,
            index: Some(index),
        };
        let on_probation_end = |end: ProbationEnd| {
            if let ProbationEnd::Failed { reason, .. } = &end {
                self.monitor.lock().note_error(reason);
            }
            supervisor.probation_ended(end);
        };
        loop {
            let arrived = Instant::now();
            drop(self.turnstile.lock());
            let mut active = self.active.lock();
            let (admitted, used_before) = (Instant::now(), thread_time());
            let passed_under = active.current.passed_under();
            let result = active.judge(batch, options, on_probation_end);
            let used = thread_time().saturating_sub(used_before);
            if result.is_err() {
                active.forget();
            }

            let mut monitor = self.monitor.lock();
            monitor.add_processor_time(used);
            monitor.refresh(&active);
            if active.current.passed_under() != passed_under {
                supervisor.save_soon();
            }
            return match result {
                Ok(mut judgement) => {
                    judgement.changes = monitor.changes;
                    monitor.note_batch(&judgement, arrived, admitted);
                    if judgement.verdicts.failures.is_empty() || supervisor.warns_of_failures() {
                        monitor.warn_of_fault(&judgement);
                    }
                    Ok(judgement)
                }
                Err(RunError::Broken(reason)) => Err(monitor.note_broken(&reason)),
                Err(RunError::Unfinished(poison)) => {
                    let name = &monitor.version().name;
                    Err(Paused::searching(name, poison, batch.len()))
                }
                Err(_) if supervisor.is_closing() => Err(Paused::closing()),
                // Another thread wants the step. The batch begins again when that is done.
                Err(_) => continue,
            };
        }
    }
}
