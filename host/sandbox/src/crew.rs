//! Further instances of a stateless plugin, which share the batches that are worth it.
//!
//! - The crew blames no event. At a fault it stops, and leaves what it has not judged to the runner.
//! - A member is started on a thread of its own, so no batch waits for one.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use flumewasm_event::Batch;
use parking_lot::Mutex;

use crate::guest::{Fault, Instance, Surroundings, thread_time};
use crate::verdicts::Verdicts;
use crate::version::Version;

/// Sharing a batch that takes less would not repay starting the threads.
const WORTH_SHARING: Duration = Duration::from_millis(1);
/// With several parts each, an instance whose core is busy simply takes fewer.
const PARTS_PER_INSTANCE: usize = 4;

/// Beyond four, reading and appending are what a source waits for.
static USUAL_INSTANCES: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(4)
});

pub struct Crew {
    version: Arc<Version>,
    surroundings: Arc<Surroundings>,
    members: Vec<Instance>,
    starting: Option<JoinHandle<Option<Instance>>>,
    /// Members that did not start. They are not tried again.
    vacancies: usize,
    /// The processor time that the last batch took for each of its bytes.
    seconds_per_byte: f64,
}

/// The verdicts on a run of events, and the bytes of those events.
pub type Part = (Verdicts, usize);

/// What a crew made of a batch.
#[derive(Default)]
pub struct Work {
    /// By the index of their first event.
    pub parts: BTreeMap<usize, Part>,
    pub fault: Option<Fault>,
    /// The processor time of other threads than the caller's.
    pub borrowed_time: Duration,
}

impl Crew {
    pub fn new(version: &Arc<Version>, surroundings: &Arc<Surroundings>) -> Self {
        Self {
            version: Arc::clone(version),
            surroundings: Arc::clone(surroundings),
            members: Vec::new(),
            starting: None,
            vacancies: 0,
            seconds_per_byte: 0.0,
        }
    }

    /// Notes what a batch took, to foresee what the next will.
    pub fn learn(&mut self, batch: &Batch, spent: Duration) {
        self.seconds_per_byte = spent.as_secs_f64() / batch.size().max(1) as f64;
    }

    /// Whether `batch` is worth sharing and a member is ready. If one is missing, it is started.
    pub fn musters_for(&mut self, batch: &Batch) -> bool {
        let foreseen = self.seconds_per_byte * batch.size() as f64;
        if batch.len() < 2
            || foreseen < WORTH_SHARING.as_secs_f64()
            || !self.version.description.promises("stateless")
        {
            return false;
        }
        if let Some(started) = self.starting.take_if(|thread| thread.is_finished()) {
            match started.join() {
                Ok(Some(member)) => self.members.push(member),
                _ => self.vacancies += 1,
            }
        }
        let instances = self.surroundings.limits().instances;
        let wanted = instances.unwrap_or(*USUAL_INSTANCES) - 1;
        self.members.truncate(wanted);
        if self.starting.is_none() && self.members.len() + self.vacancies < wanted {
            self.start_member();
        }
        !self.members.is_empty()
    }

    fn start_member(&mut self) {
        let (version, surroundings) = (Arc::clone(&self.version), Arc::clone(&self.surroundings));
        let start = move || {
            let started = Instance::start(&version.code, &version.settings, &surroundings);
            started.ok().map(|(instance, _)| instance)
        };
        self.starting = plugin_thread().spawn(start).ok();
    }

    /// Has the members and `own` make `call` on the parts of `batch`. Those that fault are dropped.
    pub fn share(
        &mut self,
        own: &mut Option<Instance>,
        batch: &Batch,
        call: impl Fn(&mut Instance, Range<usize>) -> Result<Part, Fault> + Sync,
    ) -> Work {
        let parts = PARTS_PER_INSTANCE * (self.members.len() + 1);
        let part_events = batch.len().div_ceil(parts);
        let starts = Mutex::new((0..batch.len()).step_by(part_events));
        let work = Mutex::new(Work::default());
        let next = || starts.lock().next().filter(|_| work.lock().fault.is_none());
        let labour = |seat: &mut Option<Instance>| {
            while let Some(instance) = seat.as_mut()
                && let Some(start) = next()
            {
                match call(instance, start..batch.len().min(start + part_events)) {
                    Ok(part) => _ = work.lock().parts.insert(start, part),
                    Err(fault) => (*seat, work.lock().fault) = (None, Some(fault)),
                }
            }
        };

        let mut seats: Vec<Option<Instance>> = self.members.drain(..).map(Some).collect();
        thread::scope(|scope| {
            for seat in &mut seats {
                // If there is no thread to be had, the others do its share.
                let _ = plugin_thread().spawn_scoped(scope, || {
                    labour(seat);
                    work.lock().borrowed_time += thread_time();
                });
            }
            labour(own);
        });
        self.members.extend(seats.into_iter().flatten());

        let work = work.into_inner();
        *self.surroundings.crew_time.lock() += work.borrowed_time;
        work
    }
}

fn plugin_thread() -> thread::Builder {
    thread::Builder::new().name("plugin".into())
}
