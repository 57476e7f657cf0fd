//! What the threads of a running agent share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flumewasm_channel::Log;
use flumewasm_event::{Error, Scope};
use parking_lot::{Mutex, RwLock};

use crate::admission::{ChannelHandle, DeadLetterStore};
use crate::meter::Meter;
use crate::pipeline::SourcePipeline;
use crate::topology::Topology;
use crate::worker::Flag;

/// What every component's thread knows of the agent.
pub(crate) struct AgentContext {
    pub agent_id: String,
    pub data_dir: PathBuf,
    pub once: bool,
    /// Whether the run lands a stretch again, beside the agents that own the pipeline.
    pub lands_a_stretch: bool,
    pub stop: Flag,
    /// The sinks that may run. The notes of any other are orphaned.
    pub sink_names: RwLock<BTreeSet<String>>,
    /// True until the first reload. After that, no component's error stops the others.
    pub starting: AtomicBool,
    /// The kind and name of the component that stopped the start, and why.
    pub refusal: Mutex<Option<(&'static str, String, String)>>,
}

impl AgentContext {
    /// Reports an error that has interrupted a component's work. Returns whether it stops the agent.
    ///
    /// A single run must end, so it stops at any permanent error. Otherwise only wrong settings do
    /// that, and only if the component `is_starting`: later, the others have work to go on with.
    pub fn report(&self, meter: &Meter, error: &Error, is_starting: bool) -> bool {
        let fails_start = is_starting
            && self.starting.load(Ordering::Relaxed)
            && error.scope() == Scope::Settings;
        let is_fatal = !error.is_retryable() && (self.once || fails_start);
        if is_fatal {
            self.refuse(meter.section(), &meter.name, error.to_string());
        } else {
            meter.fault(error);
        }
        is_fatal
    }

    /// Stops the agent, which then reports `why` at the component's line.
    pub fn refuse(&self, kind: &'static str, name: &str, why: String) {
        self.refusal
            .lock()
            .get_or_insert((kind, name.to_owned(), why));
        self.stop.raise();
    }
}

/// The components that are running. Status requests and taps read a copy of this.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub topology: Topology,
    pub pipelines: BTreeMap<String, Arc<SourcePipeline>>,
    pub channels: BTreeMap<String, Arc<ChannelHandle>>,
    pub sinks: BTreeMap<String, Arc<Meter>>,
    /// The logs of channels that hold events or intents and are no longer configured.
    pub stranded: BTreeMap<String, Arc<Log>>,
    pub letters: Arc<RwLock<DeadLetterStore>>,
}
