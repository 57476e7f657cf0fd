//! A source's interceptors, in order.
//!
//! - The input is never changed, and is not even copied if every plugin keeps everything.
//! - The event as the source read it is the unit. If any event made from it is refused, it is
//!   the one dead letter, and the others made from it are withheld; so a replay doubles nothing.
//! - Every event is accounted for: input + added = output + dropped + letters.
//! - The index of JSON always describes the events in flight, so no body is scanned twice.

mod changes;
mod lineage;
mod one_for_one;

use std::mem;
use std::sync::Arc;

use flumewasm_event::{Batch, Event};
use flumewasm_json::index::Index;

use crate::paused::Paused;
use crate::runner::Identify;
use crate::status::{EventCounts, PluginStatus};
use crate::step::Step;
use crate::supervisor::Supervisor;
use crate::verdicts::MAX_OUTPUT_BYTES;
use changes::Changes;
pub use lineage::Intercepted;
use lineage::{Lineage, StepVerdicts};
use one_for_one::OneForOne;

/// Buffers that have grown past this for some unusual batch are not kept for reuse.
const SPARE_BYTES: usize = 8 << 20;
const SPARE_BATCHES: usize = 4;

/// Something wrong with one step of a chain.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ChainError {
    /// Counted from 0.
    pub step: usize,
    /// The one of the step's settings that is at fault, if any is.
    pub setting: Option<String>,
    pub message: String,
}

/// Sees a batch, and how many steps it has passed.
pub type Tap<'a> = &'a mut dyn FnMut(usize, &Batch);

/// Dropping it takes its plugins out of service.
pub struct Chain {
    supervisor: Supervisor,
    steps: Vec<Arc<Step>>,
    warnings: Vec<ChainError>,
    spare: Vec<Batch>,
    lineage: Lineage,
    json: Arc<Index>,
    counts: Vec<EventCounts>,
    changes: Changes,
}

impl Chain {
    pub(crate) fn new(
        supervisor: Supervisor,
        steps: Vec<Arc<Step>>,
        warnings: Vec<ChainError>,
    ) -> Self {
        Self {
            changes: Changes::new(&steps),
            supervisor,
            steps,
            warnings,
            spare: Vec::new(),
            lineage: Lineage::new(MAX_OUTPUT_BYTES),
            json: Arc::default(),
            counts: Vec::new(),
        }
    }

    pub fn warnings(&self) -> &[ChainError] {
        &self.warnings
    }

    /// Its steps, in order.
    pub fn plugins(&self) -> Vec<PluginStatus> {
        let status = |step: &Arc<Step>| self.supervisor.registry.status_of(step);
        self.steps.iter().map(status).collect()
    }

    /// Refuses while one of its plugins is known to be broken.
    pub fn ready(&self) -> Result<(), Paused> {
        self.steps.iter().try_for_each(|step| step.ready())
    }

    /// Passes `input` through every step. It blocks, so an async task must not call it.
    pub fn run(&mut self, input: &Batch, tap: Option<Tap<'_>>) -> Result<Intercepted, Paused> {
        self.pass(input, tap, false)
    }

    /// As [`run`](Self::run), but it pauses once poison events have used a few deadlines, so that
    /// the source can keep its connections, stop or reload. The next offer goes on past them.
    pub fn run_in_turns(
        &mut self,
        input: &Batch,
        tap: Option<Tap<'_>>,
    ) -> Result<Intercepted, Paused> {
        self.pass(input, tap, true)
    }

    fn pass(
        &mut self,
        input: &Batch,
        mut tap: Option<Tap<'_>>,
        in_turns: bool,
    ) -> Result<Intercepted, Paused> {
        self.ready()?;
        self.counts.clear();
        self.lineage.clear();
        self.json.clear();
        let mut changed: Option<Batch> = None;
        for index in 0..=self.steps.len() {
            let batch = changed.as_ref().unwrap_or(input);
            if batch.is_empty() {
                break;
            }
            if let Some(tap) = &mut tap {
                tap(index, batch);
            }
            let Some(step) = self.steps.get(index) else {
                break;
            };
            let identify = |index| self.lineage.identity(input, index);
            let identify = in_turns.then_some(&identify as Identify<'_>);
            let judged = step.judge(batch, &self.json, identify, &self.supervisor);
            let mut judgement = judged.inspect_err(|_| forget(&self.steps[..index]))?;
            self.changes.note(index, &judgement);
            if judgement.verdicts.all_keep() {
                self.counts.push(EventCounts::kept(batch.len() as u64));
                continue;
            }
            if changed.is_none() {
                self.lineage.begin(input);
            }
            let mut output = self.spare.pop().unwrap_or_default();
            let counts = match OneForOne::new(&mut judgement.verdicts, batch.columns()) {
                Some(edits) => {
                    if edits.replaces_bodies() {
                        self.json.clear();
                    }
                    let columns = edits.apply(mem::take(&mut output).into_parts().columns);
                    output.reset_to(batch, columns);
                    EventCounts::kept(batch.len() as u64)
                }
                None => {
                    output.reset_like(input);
                    let verdicts = StepVerdicts {
                        plugin: &judgement.version.name,
                        hash: judgement.version.hash(),
                        verdicts: &judgement.verdicts,
                        disputes: &judgement.disputes,
                        on_failure: judgement.version.limits().on_failure,
                    };
                    let counts = self.lineage.apply(input, batch, &verdicts, &mut output);
                    if index + 1 < self.steps.len() {
                        self.json.follow(self.lineage.body_sources());
                    }
                    counts
                }
            };
            self.counts.push(counts);
            if let Some(used) = changed.replace(output) {
                self.recycle(used);
            }
        }
        for (step, counts) in self.steps.iter().zip(&self.counts) {
            step.count(*counts);
        }
        Ok(changed.map_or_else(Intercepted::default, |out| self.lineage.settle(input, out)))
    }

    /// Makes dead letters of the events of `input` that became one for which `objection` gives a
    /// reason. `intercepted` is what the last run made of `input`.
    pub fn reject(
        &mut self,
        input: &Batch,
        intercepted: &mut Intercepted,
        objection: impl Fn(Event<'_>) -> Option<String>,
    ) {
        let batch = intercepted.batch.as_ref().unwrap_or(input);
        let objections = (0..).zip(batch.iter());
        let objections = objections.filter_map(|(index, event)| Some((index, objection(event)?)));
        let objections: Vec<(usize, String)> = objections.collect();
        if objections.is_empty() {
            return;
        }
        let lineage = &mut self.lineage;
        let mut output = intercepted.batch.take().unwrap_or_else(|| {
            lineage.begin(input);
            input.clone()
        });
        lineage.refuse_all(input, objections, &mut output);
        let earlier = mem::replace(intercepted, lineage.settle(input, output));
        intercepted.dropped = earlier.dropped;
        intercepted.letters.splice(..0, earlier.letters);
    }

    /// Says in words how the plugins that ran last differ from those at the previous call.
    pub fn take_changes(&mut self) -> Vec<String> {
        self.changes.take()
    }

    /// Puts another chain in this one's place, and returns this one.
    pub fn give_way_to(&mut self, mut next: Self) -> Self {
        next.changes.note_new_chain(&next.steps);
        mem::replace(self, next)
    }

    /// Tells the chain that events it has seen were not stored, and will be offered again.
    pub fn forget(&mut self) {
        forget(&self.steps);
    }

    /// Hands back a batch, so that its memory is used again.
    pub fn recycle(&mut self, batch: Batch) {
        if self.spare.len() < SPARE_BATCHES && batch.size() <= SPARE_BYTES {
            self.spare.push(batch);
        }
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.supervisor.flush(&self.steps);
        self.supervisor.registry.withdraw(&self.steps);
    }
}

fn forget(steps: &[Arc<Step>]) {
    for step in steps {
        step.forget();
    }
}
