//! Makes the calls for one batch, and decides whether a fault is an event's or the plugin's.
//!
//! - An event is poison only if it fails alone, on a fresh instance and under the full limits. So
//!   neither a leak nor the cost of other events gets an event blamed.
//! - A search whose poison events have used a few deadlines is broken off, if its caller will
//!   offer the batch again. It then goes on past them.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use flumewasm_event::Batch;
use flumewasm_json::index::Index;

use super::bisection::{Bisection, allowance, retry_deadline};
use super::health::Health;
use super::poison_events::{Identify, PoisonEvents};
use crate::guest::{CallError, IndexedPart, Instance};
use crate::settings::PluginLimits;
use crate::verdicts::Verdicts;
use crate::version::Version;

/// How many events of a batch are tried before a plugin that has passed none is called broken.
const MAX_PROBES: usize = 1024;

/// What a runner's verdicts are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Serving,
    /// They are only compared with another version's, so it adds nothing to the counters or the log.
    Comparing,
}

/// How the caller of a search may end it early, and what it knows of the batch.
#[derive(Clone, Copy)]
pub struct SearchOptions<'a> {
    /// It is asked after each failed call.
    pub interrupted: &'a dyn Fn() -> bool,
    /// Given if the batch will be offered again, so that a long search may be broken off.
    pub identify: Option<Identify<'a>>,
    /// What earlier plugins have had scanned of the bodies, to which this one adds.
    pub index: Option<&'a Arc<Index>>,
}

impl<'a> SearchOptions<'a> {
    /// For a search that goes on to the end of its batch, unless it is `interrupted`.
    pub fn until(interrupted: &'a dyn Fn() -> bool) -> Self {
        Self {
            interrupted,
            identify: None,
            index: None,
        }
    }
}

/// A runner's verdicts on a batch.
pub struct Judged {
    pub verdicts: Verdicts,
    /// A fault that a fresh instance or a smaller call did not repeat.
    pub transient_fault: Option<String>,
}

impl Judged {
    pub(super) fn new(verdicts: Verdicts, first_fault: Option<String>) -> Self {
        Self {
            transient_fault: first_fault.filter(|_| verdicts.failures.is_empty()),
            verdicts,
        }
    }
}

/// Why a batch got no verdicts.
pub enum RunError {
    Broken(Arc<str>),
    /// It failed, for this reason, on an event that the previous version handles.
    Regressed(String),
    /// The search has used its turn, and has found this many poison events so far.
    Unfinished(usize),
    Interrupted,
}

/// A runner's own instance, between calls.
#[derive(Default)]
pub enum InstanceSlot {
    /// The last instance failed, or was made to forget. The next call starts another.
    #[default]
    Empty,
    /// It has seen no event.
    Fresh(Instance),
    Used(Instance),
}

impl InstanceSlot {
    pub fn take(&mut self) -> Option<Instance> {
        match mem::take(self) {
            Self::Empty => None,
            Self::Fresh(instance) | Self::Used(instance) => Some(instance),
        }
    }
}

/// The version that one on probation is measured against.
#[derive(Clone, Copy)]
pub struct Baseline<'a> {
    pub version: &'a Version,
    pub is_proven: bool,
}

pub struct Search<'a> {
    pub version: &'a Version,
    pub mode: Mode,
    pub limits: &'a PluginLimits,
    pub batch: &'a Batch,
    pub options: SearchOptions<'a>,
    pub baseline: Option<Baseline<'a>>,
    pub instance: &'a mut InstanceSlot,
    pub health: &'a mut Health,
    pub poison_events: &'a mut PoisonEvents,
}

impl Search<'_> {
    /// Gives every event a verdict, in calls of at most `max_events`.
    pub fn run(mut self, max_events: usize) -> Result<Bisection, RunError> {
        let events = self.batch.len();
        let known_poison = match self.options.identify {
            Some(identify) => self.poison_events.among(events, identify, self.limits),
            None => BTreeMap::new(),
        };
        let mut bisection = Bisection::new(events, max_events, known_poison);
        let mut counts = Vec::new();
        while let Some(call) = bisection.next_call() {
            let is_fresh = !matches!(self.instance, InstanceSlot::Used(_));
            let mut instance = self.instance.take().map_or_else(|| self.start(), Ok)?;
            match self.call(&mut instance, call.clone(), is_fresh, &bisection) {
                Ok(verdicts) => {
                    self.health.remember_good_event(self.batch, call.start);
                    counts.push(instance.take_counts());
                    *self.instance = InstanceSlot::Used(instance);
                    bisection.call_passed(verdicts);
                }
                Err(fault) => {
                    let spent = instance.time_spent();
                    drop(instance);
                    bisection.call_failed(call.len(), fault.reason());
                    if call.len() == 1 && is_fresh {
                        bisection.lose_time(spent);
                        self.assign_blame(&fault, &mut bisection)?;
                    }
                    self.check_interrupted()?;
                }
            }
        }

        if bisection.poison_events() > 1 {
            // The plugin may have broken since the first of these failures.
            self.check_good_event()?;
        }
        self.health.note_failures(bisection.poison_events());
        if self.mode == Mode::Serving {
            for counts in counts {
                self.version.step_context.publish(counts);
            }
        }
        Ok(bisection)
    }

    fn call(
        &self,
        instance: &mut Instance,
        events: Range<usize>,
        is_fresh: bool,
        bisection: &Bisection,
    ) -> Result<Verdicts, CallError> {
        let limits = self.limits;
        let mut time = bisection.time_for(events.len(), is_fresh, limits.deadline.0);
        if self.mode == Mode::Comparing {
            time = time.min(retry_deadline(limits, bisection.lost()));
        }
        instance.mute(self.mode == Mode::Comparing);
        (self.version).intercept(instance, self.batch, self.options.index, events, |it| {
            allowance(it, time, limits)
        })
    }

    /// The next event has failed alone. This records it as poison, unless the plugin is at fault.
    fn assign_blame(
        &mut self,
        fault: &CallError,
        bisection: &mut Bisection,
    ) -> Result<(), RunError> {
        let deadline = self.limits.deadline.0;
        if let Some(baseline) = self.baseline {
            let index = bisection.ahead().start;
            match probe(
                baseline.version,
                Mode::Comparing,
                self.batch,
                index,
                deadline,
            ) {
                Probe::Passed => return Err(RunError::Regressed(fault.to_string())),
                Probe::Failed { spent } => bisection.lose_time(spent),
            }
        }
        if bisection.poison_events() == 0 {
            self.check_good_event()?;
        }
        bisection.blame_next(fault.to_string());

        let (poison, ahead) = (bisection.poison_events(), bisection.ahead());
        let is_overdue = bisection.is_overdue(deadline);
        let break_off = self.options.identify.filter(|_| is_overdue);
        if let Some(identify) = break_off {
            (self.poison_events).add(bisection.verdicts(), identify, self.limits);
        }
        // A plugin that hangs on everything is not given a deadline for each of `broken-after`.
        let suspects = poison + if is_overdue { ahead.len() } else { 0 };
        // If the previous version works and fails these events too, they are at fault.
        let is_excused = self.baseline.is_some_and(|baseline| baseline.is_proven);
        if !is_excused
            && self.health.fails_from_the_start(suspects, self.limits)
            && !self.find_good_event(ahead)?
        {
            let finding = format!("failed its first {} events", self.limits.broken_after);
            return Err(broken(&finding, fault));
        }
        break_off.map_or(Ok(()), |_| Err(RunError::Unfinished(poison)))
    }

    /// Looks among the events `ahead` for one that the plugin can pass, which shows that it works.
    fn find_good_event(&mut self, ahead: Range<usize>) -> Result<bool, RunError> {
        // Bad events come in runs, so the probes begin at the far end and are spread out.
        let mut order = Vec::from_iter(ahead.clone());
        order.sort_unstable_by_key(|index| (ahead.end - 1 - index).reverse_bits());
        let mut lost = Duration::ZERO;
        for index in order.into_iter().take(MAX_PROBES) {
            let time = retry_deadline(self.limits, lost);
            let Probe::Failed { spent } = probe(self.version, self.mode, self.batch, index, time)
            else {
                self.health.remember_good_event(self.batch, index);
                return Ok(true);
            };
            self.check_interrupted()?;
            lost += spent;
        }
        Ok(false)
    }

    /// Checks, on an instance of its own, that the plugin can still pass what it once passed.
    fn check_good_event(&self) -> Result<(), RunError> {
        let limits = self.limits;
        let Some(event) = self.health.good_event().filter(|_| limits.broken_after > 0) else {
            return Ok(());
        };
        let allowed = allowance(event, limits.deadline.0, limits);
        match self
            .start()?
            .intercept(event, IndexedPart::default(), allowed)
        {
            Ok(_) => Ok(()),
            Err(fault) => Err(broken("fails an event that it once passed", &fault)),
        }
    }

    fn check_interrupted(&self) -> Result<(), RunError> {
        if (self.options.interrupted)() {
            return Err(RunError::Interrupted);
        }
        Ok(())
    }

    fn start(&self) -> Result<Instance, RunError> {
        start(self.version, self.mode)
    }
}

enum Probe {
    Passed,
    Failed { spent: Duration },
}

/// Tries whether a separate instance gives any verdict on one event within `time`.
fn probe(version: &Version, mode: Mode, batch: &Batch, index: usize, time: Duration) -> Probe {
    let Ok(mut instance) = start(version, mode) else {
        let spent = Duration::ZERO;
        return Probe::Failed { spent };
    };
    let (event, limits) = (index..index + 1, version.limits());
    match version.intercept(&mut instance, batch, None, event, |it| {
        allowance(it, time, &limits)
    }) {
        Ok(_) => Probe::Passed,
        Err(_) => Probe::Failed {
            spent: instance.time_spent(),
        },
    }
}

fn start(version: &Version, mode: Mode) -> Result<Instance, RunError> {
    let instance = (version.instantiate())
        .map_err(|error| RunError::Broken(format!("no longer starts: {error}").into()))?;
    instance.mute(mode == Mode::Comparing);
    Ok(instance)
}

fn broken(finding: &str, fault: &CallError) -> RunError {
    RunError::Broken(format!("{finding}: it {fault}").into())
}
