//! Runs one version of a plugin, and contains its faults.
//!
//! A batch goes to the [`pool`] if that pays. Otherwise, or if the pool meets a fault, a [`search`]
//! gives it to the runner's own instance and isolates the poison events, on which the plugin fails.
//! Between batches the runner keeps the plugin's [`health`] and its [`call_size`].

mod bisection;
mod call_size;
mod health;
mod poison_events;
mod pool;
mod search;

use std::sync::Arc;

use flumewasm_event::Batch;
use flumewasm_json::index::Index;

use crate::guest::{Instance, thread_time};
use crate::settings::PluginLimits;
use crate::track_record::CallLimits;
use crate::verdicts::Verdicts;
use crate::version::Version;
use call_size::CallSize;
use health::Health;
pub use poison_events::Identify;
use poison_events::PoisonEvents;
use pool::InstancePool;
use search::{Baseline, InstanceSlot, Search};
pub use search::{Judged, Mode, RunError, SearchOptions};

pub struct Runner {
    version: Arc<Version>,
    mode: Mode,
    instance: InstanceSlot,
    pool: InstancePool,
    health: Health,
    call_size: CallSize,
    poison_events: PoisonEvents,
}

impl Runner {
    /// `passed_under` are the limits under which this version has passed an event before, if it has.
    pub fn new(
        version: Arc<Version>,
        instance: Instance,
        passed_under: Option<CallLimits>,
    ) -> Self {
        Self {
            pool: InstancePool::new(Arc::clone(&version)),
            version,
            mode: Mode::Serving,
            instance: InstanceSlot::Fresh(instance),
            health: Health::new(passed_under),
            call_size: CallSize::default(),
            poison_events: PoisonEvents::default(),
        }
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.version
    }

    pub fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
    }

    pub fn passed_under(&self) -> Option<CallLimits> {
        self.health.passed_under()
    }

    pub fn is_proven(&self) -> bool {
        self.health.is_proven(&self.version.limits())
    }

    /// Whether it is broken, and it is not yet time to try it again.
    pub fn is_broken(&self) -> bool {
        self.health.broken().is_some()
    }

    /// Lets a broken plugin try again.
    pub fn clear_broken(&mut self) {
        self.health.clear_broken();
    }

    /// Forgets what the instance has seen, because those events will be offered again.
    pub fn forget(&mut self) {
        self.instance = InstanceSlot::Empty;
    }

    /// Returns one verdict per event. During probation, `previous` is asked about each event that
    /// this version fails.
    pub fn judge(
        &mut self,
        batch: &Batch,
        previous: Option<&Self>,
        options: SearchOptions<'_>,
    ) -> Result<Judged, RunError> {
        if let Some(reason) = self.health.broken() {
            return Err(RunError::Broken(Arc::clone(reason)));
        }
        self.health.clear_broken();
        let limits = self.version.limits();
        let result = match self.share(batch, options.index) {
            Sharing::Done(verdicts) => Ok(Judged::new(verdicts, None)),
            Sharing::Skipped => self.search(batch, &limits, previous, options, None),
            Sharing::Failed(fault) => self.search(batch, &limits, previous, options, fault),
        };
        match &result {
            Ok(judged) if judged.verdicts.all_failed() => {}
            Ok(_) => self.health.note_pass(&limits),
            Err(error) => {
                self.forget();
                if let RunError::Broken(reason) = error {
                    self.health.mark_broken(Arc::clone(reason));
                }
            }
        }
        result
    }

    fn share(&mut self, batch: &Batch, index: Option<&Arc<Index>>) -> Sharing {
        let may_share = self.mode == Mode::Serving
            && self.call_size.allows_sharing(batch.len())
            && !matches!(self.instance, InstanceSlot::Empty);
        if !(may_share && self.pool.prepare_to_share(batch)) {
            return Sharing::Skipped;
        }
        let mut own = self.instance.take();
        let shared = self.pool.judge(&mut own, batch, index);
        self.instance = own.map_or(InstanceSlot::Empty, InstanceSlot::Used);
        match shared {
            Ok(verdicts) => {
                self.health.remember_good_event(batch, 0);
                self.call_size.after_clean_batch();
                Sharing::Done(verdicts)
            }
            Err(fault) => {
                self.call_size.after_pool_fault();
                // A part has only its share of the limits, so exceeding those says nothing about
                // the plugin.
                Sharing::Failed((!fault.is_over_allowance()).then(|| fault.to_string()))
            }
        }
    }

    fn search(
        &mut self,
        batch: &Batch,
        limits: &PluginLimits,
        previous: Option<&Self>,
        options: SearchOptions<'_>,
        pool_fault: Option<String>,
    ) -> Result<Judged, RunError> {
        let search = Search {
            version: &self.version,
            mode: self.mode,
            limits,
            batch,
            options,
            baseline: previous.map(|previous| Baseline {
                version: &previous.version,
                is_proven: previous.is_proven(),
            }),
            instance: &mut self.instance,
            health: &mut self.health,
            poison_events: &mut self.poison_events,
        };
        let began = thread_time();
        let bisection = search.run(self.call_size.max_events())?;
        if bisection.first_fault().is_none() {
            self.pool.learn(batch, thread_time().saturating_sub(began));
            self.call_size.after_clean_batch();
        } else if bisection.poison_events() > 0 {
            self.call_size.after_poison_events();
        } else {
            (self.call_size).after_transient_faults(bisection.largest_passed());
        }
        let fault = pool_fault.or_else(|| bisection.first_fault().map(str::to_owned));
        Ok(Judged::new(bisection.into_verdicts(), fault))
    }
}

/// What came of offering a batch to the pool.
enum Sharing {
    Skipped,
    Done(Verdicts),
    /// It holds the fault, if that is the plugin's.
    Failed(Option<String>),
}
