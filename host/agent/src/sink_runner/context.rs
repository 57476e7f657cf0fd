//! What the agent offers one sink and its runner.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use flumewasm_channel::Reader;
use flumewasm_event::{
    Classify, ComponentContext, Error, EventSet, GroupView, Result, Scope, SinkContext, SinkReport,
};
use parking_lot::RwLock;

use crate::admission::{ChannelHandle, DeadLetterStore};
use crate::meter::Meter;
use crate::shared::AgentContext;
use crate::sink_group::Group;

/// What the runner of one sink works with. The sink sees it as its [`SinkContext`].
pub(crate) struct RunnerContext {
    pub meter: Arc<Meter>,
    pub handle: Arc<ChannelHandle>,
    pub reader: Reader,
    pub group: Option<Arc<Group>>,
    pub letters: Arc<RwLock<DeadLetterStore>>,
    pub agent_context: Arc<AgentContext>,
}

impl RunnerContext {
    pub(super) fn is_channel_empty(&self) -> bool {
        self.oldest_unpublished(&EventSet::new()).is_none()
    }

    pub(super) fn leave_group(&self) {
        if let Some(group) = &self.group {
            group.leave(&self.meter.name);
            self.handle.log.wake();
        }
    }
}

impl ComponentContext for RunnerContext {
    fn agent_id(&self) -> &str {
        &self.agent_context.agent_id
    }

    fn name(&self) -> &str {
        &self.meter.name
    }

    fn count(&self, counter: &'static str, amount: u64) {
        self.meter.count(counter, amount);
    }

    fn report(&self, error: &Error) {
        self.meter.fault(error);
    }
}

impl SinkContext for RunnerContext {
    fn notes(&self) -> BTreeMap<String, Vec<u8>> {
        self.reader.notes()
    }

    fn note(&self, changes: Vec<(String, Option<Vec<u8>>)>) -> Result<()> {
        self.reader.note(changes).retryable(Scope::Destination)
    }

    fn orphaned_notes(&self) -> BTreeMap<String, BTreeMap<String, Vec<u8>>> {
        let configured = self.agent_context.sink_names.read();
        let sinks = self.reader.sinks_with_notes();
        let departed = sinks.iter().filter(|sink| !configured.contains(*sink));
        let settled = departed.filter(|sink| !self.reader.has_intent_of(sink));
        let notes = |sink: &String| (sink.clone(), self.reader.as_sink(sink).notes());
        settled.map(notes).collect()
    }

    fn remove_orphaned_notes(&self, sink: &str, keys: Vec<String>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let removals = keys.into_iter().map(|key| (key, None));
        self.reader
            .as_sink(sink)
            .note(removals.collect())
            .retryable(Scope::Destination)
    }

    fn name_unknown_key(&self, table: Option<&str>, key: String) {
        self.meter.name_unknown_key(table, &key);
    }

    fn spill_directory(&self) -> PathBuf {
        self.agent_context.data_dir.clone()
    }

    fn caught_up(&self, moment: Instant) -> Option<u64> {
        let has_caught_up = |source: &Arc<Meter>| {
            let source = source.lock();
            let at_the_end = source.lag == Some(0) && source.held.is_none();
            (at_the_end || source.caught_up >= Some(moment)) && source.recent_fault().is_none()
        };
        let all_have = self.handle.wiring.read().sources.iter().all(has_caught_up);
        all_have.then(|| self.reader.next_number())
    }

    fn oldest_unpublished(&self, except: &EventSet) -> Option<u64> {
        self.reader.oldest_unpublished(except)
    }

    fn oldest_untaken(&self, except: &EventSet) -> Option<u64> {
        self.reader.oldest_untaken(except)
    }

    fn lands_a_stretch(&self) -> bool {
        self.agent_context.lands_a_stretch
    }

    fn groups(&self) -> Option<Vec<Arc<GroupView>>> {
        let view = |source: &Arc<Meter>| {
            let source = source.lock();
            Some(source.group.as_ref()?.get(&self.handle.name).cloned())
        };
        self.handle
            .wiring
            .read()
            .sources
            .iter()
            .filter_map(view)
            .collect()
    }

    fn tell_groups(&self, report: SinkReport) {
        self.meter.lock().report = Some(report);
    }
}
