//! Runs one version of a plugin, and contains its faults.
//!
//! - A failed call is split until the guilty events stand alone. The others get their verdicts.
//! - An event is guilty only if it fails alone on a fresh instance, so a leak blames no one.
//! - A plugin is broken, and its events innocent, if a fresh instance fails an event that it once
//!   passed, or if it has never passed one and has failed `broken-after`.
//! - However many events are guilty, a batch takes a few deadlines plus, for each of its events,
//!   a few times [`least_time`] and the start of an instance.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_config::model::plugin::PluginLimits;
use flumewasm_event::limits::{BATCH_BYTES, MAX_BATCH_BYTES};
use flumewasm_event::{Batch, Columns};

use crate::crew::Crew;
use crate::guest::{Allowance, Fault, Instance, Surroundings, thread_time};
use crate::verdicts::{Verdicts, columns_size, excerpt};
use crate::version::Version;

/// How long a broken plugin rests before it is tried again unasked.
const REST: Duration = Duration::from_secs(60);
/// How many batches must pass without a fault before calls may double in size again.
const CALM_BATCHES: u64 = 64;
/// How many must before the crew takes part, since a fault wastes all its work.
const CALM_TO_SHARE: u64 = 4;
/// What a lone event may always add, so that it is not blamed for the output of others.
const OWN_OUTPUT_BYTES: usize = 1024;

/// Why a batch got no verdicts.
pub enum Halt {
    Broken(Arc<str>),
    Interrupted,
}

pub struct Runner {
    pub version: Arc<Version>,
    /// Whether its verdicts are only compared, so that it must not add to the counters.
    pub understudy: bool,
    /// A fault of the last batch that a fresh instance or a smaller call did not repeat.
    pub blameless_fault: Option<String>,
    surroundings: Arc<Surroundings>,
    max_event_size: usize,
    instance: Option<Instance>,
    crew: Crew,
    /// Whether the instance has yet to see an event.
    fresh: bool,
    /// An event that it passed lately.
    witness: Option<Columns>,
    /// Events failed while there was no witness.
    failed_from_start: u64,
    broken: Option<(Arc<str>, Instant)>,
    /// The most events in one call. It shrinks for a plugin that cannot manage whole batches.
    stride: usize,
    /// Batches since the last fault.
    calm: u64,
}

/// The time that a call is given however many before it ran out: 20 ms, and 1 ms per KiB.
fn least_time(bytes: usize) -> Duration {
    Duration::from_millis(20 + bytes as u64 / 1024)
}

/// The state of one batch's calls.
struct Search {
    limits: PluginLimits,
    verdicts: Verdicts,
    faulted: bool,
    /// The time that a lone event gets: the deadline, less half of what guilty ones have used.
    patience: Duration,
    /// What is left of `max-output`.
    room: usize,
}

impl Search {
    fn allowance(&self, events: &Columns) -> Allowance {
        let bytes = columns_size(events);
        let alone = events.body_ends.len() == 1;
        // Cutting a group short blames no one; it is only split further.
        let time = self.patience / if self.faulted && !alone { 16 } else { 1 };
        let room = if alone && self.verdicts.size() < MAX_BATCH_BYTES {
            self.room.max(OWN_OUTPUT_BYTES)
        } else {
            self.room
        };
        Allowance {
            time: time.max(least_time(bytes)).min(self.limits.deadline.0),
            output_bytes: bytes + room,
        }
    }
}

impl Runner {
    pub fn new(
        version: Arc<Version>,
        instance: Instance,
        surroundings: Arc<Surroundings>,
        max_event_size: usize,
    ) -> Self {
        Self {
            crew: Crew::new(&version, &surroundings, max_event_size),
            version,
            understudy: false,
            blameless_fault: None,
            surroundings,
            max_event_size,
            instance: Some(instance),
            fresh: true,
            witness: None,
            failed_from_start: 0,
            broken: None,
            stride: usize::MAX,
            calm: 0,
        }
    }

    pub fn has_passed_an_event(&self) -> bool {
        self.witness.is_some()
    }

    /// Why it is broken, until its rest is over.
    pub fn broken(&self) -> Option<&Arc<str>> {
        let (reason, since) = self.broken.as_ref()?;
        (since.elapsed() < REST).then_some(reason)
    }

    /// Lets a broken plugin try again.
    pub fn forgive(&mut self) {
        self.broken = None;
    }

    /// Forgets what the instance has seen, because those events will be offered again.
    pub fn forget(&mut self) {
        self.instance = None;
    }

    /// Returns one verdict per event. `interrupted` is asked after each failed call.
    pub fn judge(
        &mut self,
        batch: &Batch,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Verdicts, Halt> {
        self.judge_beside(None, batch, interrupted)
    }

    /// As [`judge`](Self::judge), but it is broken at once if `previous` manages the first event
    /// that it fails. A rollback then need not wait for the rest of the search.
    pub fn judge_beside(
        &mut self,
        previous: Option<&Self>,
        batch: &Batch,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Verdicts, Halt> {
        if let Some(reason) = self.broken() {
            return Err(Halt::Broken(Arc::clone(reason)));
        }
        self.blameless_fault = None;
        let result = match self.share(batch) {
            Some(verdicts) => Ok(verdicts),
            None => self.search(previous, batch, interrupted),
        };
        self.broken = match &result {
            Err(Halt::Broken(reason)) => Some((Arc::clone(reason), Instant::now())),
            _ => None,
        };
        result
    }

    /// The crew's verdicts, if sharing the batch pays and succeeds.
    fn share(&mut self, batch: &Batch) -> Option<Verdicts> {
        let is_steady = self.calm >= CALM_TO_SHARE && self.stride >= batch.len();
        let is_at_work = self.instance.is_some() && !self.understudy;
        if !(is_steady && is_at_work && self.crew.musters_for(batch)) {
            return None;
        }
        match self.crew.judge(&mut self.instance, batch) {
            Ok(verdicts) => {
                self.note_witness(batch, 0);
                self.note_calm();
                Some(verdicts)
            }
            Err(fault) => {
                // A part has only its share of the limits, so passing those shows nothing.
                self.blameless_fault = (!fault.is_of_allowance()).then_some(fault.0);
                self.calm = 1;
                None
            }
        }
    }

    fn search(
        &mut self,
        mut previous: Option<&Self>,
        batch: &Batch,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Verdicts, Halt> {
        let limits = self.surroundings.limits();
        let mut search = Search {
            limits,
            verdicts: Verdicts::default(),
            faulted: false,
            patience: limits.deadline.0,
            room: limits.max_output.0 as usize,
        };
        let began = thread_time();
        let mut window = self.stride;
        let (mut just_faulted, mut largest_passed) = (false, 0);
        while search.verdicts.codes.len() < batch.len() {
            let start = search.verdicts.codes.len();
            let count = window.min(batch.len() - start);
            let was_fresh = self.fresh || self.instance.is_none();
            let mut instance = self.instance.take().map_or_else(|| self.start(), Ok)?;
            let range = start..start + count;
            let Err(fault) = self.attempt(&mut instance, batch, range, &mut search) else {
                (self.instance, self.fresh) = (Some(instance), false);
                largest_passed = largest_passed.max(count);
                // After a split, the other half is the suspect; taking more would only repeat it.
                if !mem::take(&mut just_faulted) {
                    window = window.saturating_mul(2).min(self.stride);
                }
                continue;
            };
            (search.faulted, just_faulted) = (true, true);
            window = count.div_ceil(2);
            if count == 1 && was_fresh {
                search.patience = search.patience.saturating_sub(instance.time_spent() / 2);
                drop(instance);
                if previous.take().is_some_and(|it| it.manages(batch, start)) {
                    return Err(Halt::Broken(fault.0.into()));
                }
                self.convict(fault, &mut search)?;
            } else {
                self.blameless_fault.get_or_insert(fault.0);
            }
            if interrupted() {
                return Err(Halt::Interrupted);
            }
        }

        let guilty = search.verdicts.failures.len();
        self.blameless_fault.take_if(|_| guilty > 0);
        if guilty > 1 {
            // It may have broken since the first of them.
            self.call_witness(&limits)?;
        }
        self.failed_from_start += guilty as u64;
        if !search.faulted {
            self.crew.learn(batch, thread_time().saturating_sub(began));
            self.note_calm();
        } else if mem::take(&mut self.calm) == 0 && guilty == 0 {
            // Faults in two batches running, and no event at fault: the calls are too large.
            self.stride = largest_passed;
        }
        Ok(search.verdicts)
    }

    fn note_calm(&mut self) {
        self.calm += 1;
        if self.calm.is_multiple_of(CALM_BATCHES) {
            self.stride = self.stride.saturating_mul(2);
        }
    }

    fn note_witness(&mut self, batch: &Batch, passed: usize) {
        if self.witness.is_none() || batch.event(passed).size() <= BATCH_BYTES {
            self.witness = Some(excerpt(batch.columns(), passed..passed + 1));
        }
    }

    /// Whether an instance of its own gives one event any verdict at all.
    fn manages(&self, batch: &Batch, index: usize) -> bool {
        let event = excerpt(batch.columns(), index..index + 1);
        let Ok(Ok(verdicts)) = self.call_afresh(&event, &self.surroundings.limits()) else {
            return false;
        };
        let within_limits = verdicts.check_limits(batch, index..index + 1, self.max_event_size);
        within_limits.is_ok()
    }

    /// Adds the verdicts on `range` to the search, unless the call fails.
    fn attempt(
        &mut self,
        instance: &mut Instance,
        batch: &Batch,
        range: Range<usize>,
        search: &mut Search,
    ) -> Result<(), Fault> {
        let events = if range.len() == batch.len() {
            Cow::Borrowed(batch.columns())
        } else {
            Cow::Owned(excerpt(batch.columns(), range.clone()))
        };
        let verdicts = instance.intercept(&events, search.allowance(&events))?;
        let within_limits = verdicts.check_limits(batch, range.clone(), self.max_event_size);
        within_limits.map_err(Fault)?;

        if !self.understudy {
            self.surroundings.publish(instance.take_counts());
        }
        self.note_witness(batch, range.start);
        let added = verdicts.size().saturating_sub(columns_size(&events));
        search.room = search.room.saturating_sub(added);
        search.verdicts.append(verdicts);
        Ok(())
    }

    fn convict(&mut self, fault: Fault, search: &mut Search) -> Result<(), Halt> {
        let guilty = search.verdicts.failures.len() as u64 + 1;
        if guilty == 1 {
            self.call_witness(&search.limits)?;
        }
        let enough = u64::from(search.limits.broken_after);
        if enough > 0 && self.witness.is_none() && self.failed_from_start + guilty >= enough {
            return Err(broken(&format!("failed its first {enough} events"), &fault));
        }
        search.verdicts.push_failure(fault.0);
        Ok(())
    }

    /// Checks, on an instance of its own, that the plugin can still pass what it once passed.
    fn call_witness(&self, limits: &PluginLimits) -> Result<(), Halt> {
        let Some(witness) = self.witness.as_ref().filter(|_| limits.broken_after > 0) else {
            return Ok(());
        };
        match self.call_afresh(witness, limits)? {
            Ok(_) => Ok(()),
            Err(fault) => Err(broken("fails an event that it once passed", &fault)),
        }
    }

    fn call_afresh(
        &self,
        event: &Columns,
        limits: &PluginLimits,
    ) -> Result<Result<Verdicts, Fault>, Halt> {
        let allowance = Allowance {
            time: limits.deadline.0,
            output_bytes: columns_size(event) + OWN_OUTPUT_BYTES + limits.max_output.0 as usize,
        };
        Ok(self.start()?.intercept(event, allowance))
    }

    fn start(&self) -> Result<Instance, Halt> {
        let Version { code, settings, .. } = &*self.version;
        match Instance::start(code, settings, &self.surroundings) {
            Ok((instance, _)) => Ok(instance),
            Err(error) => Err(Halt::Broken(format!("no longer starts: {error}").into())),
        }
    }
}

fn broken(finding: &str, fault: &Fault) -> Halt {
    Halt::Broken(format!("{finding}: it {fault}").into())
}
