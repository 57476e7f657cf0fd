//! Further instances of a stateless plugin, which share the batches that are worth it.
//!
//! - The pool judges all of a batch or none. After a fault the runner begins again, so what
//!   becomes of an event never depends on whether its batch was shared.
//! - The parts of a batch divide its limits between them.
//! - An instance is started on a thread of its own, so no batch waits for one.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use flumewasm_event::{Batch, Columns};
use flumewasm_json::index::Index;
use parking_lot::Mutex;

use crate::guest::{Allowance, CallError, Counts, Instance, thread_time};
use crate::verdicts::{Verdicts, columns_size};
use crate::version::Version;

/// Sharing a batch that takes less would not repay starting the threads.
const WORTH_SHARING: Duration = Duration::from_micros(500);
/// With several parts each, an instance whose core is busy simply takes fewer.
const PARTS_PER_INSTANCE: usize = 4;
/// How long to wait after an instance failed to start before starting another.
const RETRY_DELAY: Duration = Duration::from_secs(60);

/// Beyond four instances, a source is limited by reading and appending.
static USUAL_INSTANCES: LazyLock<usize> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    cores.min(4)
});

pub struct InstancePool {
    version: Arc<Version>,
    members: Vec<Instance>,
    growth: Growth,
    /// The processor time that the last batch took for each of its bytes.
    seconds_per_byte: f64,
}

/// How the pool is getting on with its next instance.
enum Growth {
    Idle,
    Starting(JoinHandle<Option<Instance>>),
    Failed { retry_at: Instant },
}

/// A batch whose parts the instances take in turn.
#[derive(Default)]
struct SharedBatch {
    /// Where the next part begins.
    next: usize,
    /// By where they begin.
    parts: BTreeMap<usize, (Verdicts, Counts)>,
    fault: Option<CallError>,
    pooled_time: Duration,
}

impl SharedBatch {
    fn take_part(&mut self, events: usize, batch: &Batch) -> Option<Range<usize>> {
        let part = self.next..batch.len().min(self.next + events);
        self.next = part.end;
        (!part.is_empty() && self.fault.is_none()).then_some(part)
    }
}

impl InstancePool {
    pub fn new(version: Arc<Version>) -> Self {
        Self {
            version,
            members: Vec::new(),
            growth: Growth::Idle,
            seconds_per_byte: 0.0,
        }
    }

    /// Notes what a batch took, to foresee what the next will.
    pub fn learn(&mut self, batch: &Batch, spent: Duration) {
        self.seconds_per_byte = spent.as_secs_f64() / batch.size().max(1) as f64;
    }

    /// Whether `batch` is worth sharing and an instance is ready. If the pool lacks one, it is
    /// started.
    pub fn prepare_to_share(&mut self, batch: &Batch) -> bool {
        self.growth = match mem::replace(&mut self.growth, Growth::Idle) {
            Growth::Starting(thread) if thread.is_finished() => match thread.join() {
                Ok(Some(member)) => {
                    self.members.push(member);
                    Growth::Idle
                }
                _ => Growth::Failed {
                    retry_at: Instant::now() + RETRY_DELAY,
                },
            },
            Growth::Failed { retry_at } if Instant::now() >= retry_at => Growth::Idle,
            unchanged => unchanged,
        };
        let instances = self.version.limits().instances;
        let wanted = instances.unwrap_or(*USUAL_INSTANCES) - 1;
        self.members.truncate(wanted);

        let foreseen = self.seconds_per_byte * batch.size() as f64;
        let pays = batch.len() > 1 && foreseen >= WORTH_SHARING.as_secs_f64();
        if !pays || !self.version.is_stateless() {
            return false;
        }
        if self.members.len() < wanted && matches!(self.growth, Growth::Idle) {
            let version = Arc::clone(&self.version);
            let thread = plugin_thread().spawn(move || version.instantiate().ok());
            self.growth = thread.map_or(Growth::Idle, Growth::Starting);
        }
        !self.members.is_empty()
    }

    /// Judges `batch` with the pool's instances and `own`. An instance that fails is dropped.
    pub fn judge(
        &mut self,
        own: &mut Option<Instance>,
        batch: &Batch,
        index: Option<&Arc<Index>>,
    ) -> Result<Verdicts, CallError> {
        let began = thread_time();
        let shared = self.share(own, batch, index);
        *self.version.step_context.pool_time.lock() += shared.pooled_time;
        if let Some(fault) = shared.fault {
            return Err(fault);
        }
        let mut all = Verdicts::with_room_for(shared.parts.values().map(|(verdicts, _)| verdicts));
        for (verdicts, counts) in shared.parts.into_values() {
            all.append(verdicts);
            self.version.step_context.publish(counts);
        }
        let own_time = thread_time().saturating_sub(began);
        self.learn(batch, own_time + shared.pooled_time);
        Ok(all)
    }

    fn share(
        &mut self,
        own: &mut Option<Instance>,
        batch: &Batch,
        index: Option<&Arc<Index>>,
    ) -> SharedBatch {
        let mut slots: Vec<Option<Instance>> = self.members.drain(..).map(Some).collect();
        let parts = batch.len().min(PARTS_PER_INSTANCE * (slots.len() + 1));
        let (version, limits) = (&self.version, self.version.limits());
        let allowance = |events: &Columns| Allowance {
            time: limits.deadline.0 / parts as u32,
            output_bytes: columns_size(events) + limits.max_output.0 as usize / parts,
        };
        let call = |instance: &mut Instance, part: Range<usize>| {
            let verdicts = version.intercept(instance, batch, index, part, allowance)?;
            Ok((verdicts, instance.take_counts()))
        };
        let shared = Mutex::new(SharedBatch::default());
        let next_part = || shared.lock().take_part(batch.len().div_ceil(parts), batch);
        let take_parts = |slot: &mut Option<Instance>| {
            while let Some(instance) = slot.as_mut()
                && let Some(part) = next_part()
            {
                match call(instance, part.clone()) {
                    Ok(judged) => _ = shared.lock().parts.insert(part.start, judged),
                    Err(fault) => (*slot, shared.lock().fault) = (None, Some(fault)),
                }
            }
        };

        thread::scope(|scope| {
            for slot in &mut slots {
                // If a thread cannot be started, the others do its share.
                let _ = plugin_thread().spawn_scoped(scope, || {
                    take_parts(slot);
                    shared.lock().pooled_time += thread_time();
                });
            }
            take_parts(own);
        });
        self.members.extend(slots.into_iter().flatten());
        shared.into_inner()
    }
}

fn plugin_thread() -> thread::Builder {
    thread::Builder::new().name("plugin".into())
}
