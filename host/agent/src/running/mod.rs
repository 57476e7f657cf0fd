//! The components that run, and the order in which they start and stop.
//!
//! Sinks start before sources and stop after them, so that a stopping source can see its events
//! published. `snapshot.topology` always lists exactly what runs.

mod changes;
pub(crate) mod drain;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use flumewasm_channel::{Reader, Storage};
use flumewasm_document::Diagnostics;
use flumewasm_event::{Sink, Source};
use flumewasm_sandbox::Chain;
use parking_lot::{Mutex, RwLock};

use self::workers::Workers;
use crate::admission::{ChannelHandle, ChannelWiring, DeadLetterStore};
use crate::components::Components;
use crate::direct::{DirectSink, Sinks};
use crate::forward::Forwarder;
use crate::meter::Meter;
use crate::pipeline::{SourcePipeline, Steps};
use crate::route::Router;
use crate::shared::{AgentContext, Snapshot};
use crate::sink_group::Group;
use crate::sink_runner::{self, RunnerContext};
use crate::source_runner;
use crate::status::stranded;
use crate::store::Store;
use crate::tap::Taps;
use crate::topology::Topology;

pub(crate) struct Running {
    pub store: Store,
    pub snapshot: Snapshot,
    pub agent_context: Arc<AgentContext>,
    sources: Workers,
    sinks: Workers,
    forwarders: Workers,
    groups: Vec<Arc<Group>>,
}

impl Running {
    pub fn new(store: Store, agent_context: Arc<AgentContext>) -> Self {
        Self {
            store,
            snapshot: Snapshot::default(),
            agent_context,
            sources: Workers::new("source"),
            sinks: Workers::new("sink"),
            forwarders: Workers::new("forwarder"),
            groups: Vec::new(),
        }
    }

    /// Makes what runs match these components, and says what changed.
    pub fn apply(&mut self, components: Components) -> anyhow::Result<Vec<String>> {
        let changes = changes::describe(&self.snapshot.topology, &components);
        let Components {
            configuration,
            topology: wanted,
            mut sources,
            mut chains,
            mut sinks,
            ..
        } = components;
        let layout = self.store.arrange(&wanted, &|channel| {
            self.snapshot.channels.contains_key(channel)
        })?;
        let leaving =
            |name: &String| sources.contains_key(name) || !wanted.sources.contains_key(name);
        let leaving: Vec<String> = self
            .sources
            .names()
            .filter(|name| leaving(name))
            .cloned()
            .collect();

        // A port may be held by a source that is about to stop; any other failure changes nothing.
        let refuse =
            |name: &str, error| Diagnostics(vec![configuration.diagnose("sources", name, error)]);
        let mut unbound = Vec::new();
        for (name, source) in &mut sources {
            match source.bind() {
                Ok(()) => {}
                Err(error) if leaving.is_empty() => return Err(refuse(name, error).into()),
                Err(_) => unbound.push(name.clone()),
            }
        }
        self.stop_sources(|name| leaving.iter().any(|it| it == name));
        self.sources.ensure_replaceable()?;
        for (name, source) in sources
            .iter_mut()
            .filter(|(name, _)| unbound.contains(name))
        {
            source.bind().map_err(|error| refuse(name, error))?;
        }
        self.stop_forwarding();
        drain::briefly(&self.snapshot, &self.agent_context, |channel| {
            !wanted.channels.contains_key(channel) || wanted.direct(channel).is_some()
        });
        self.stop_sinks(|name| sinks.contains_key(name) || !wanted.sinks.contains_key(name));
        // This goes on even if the agent is stopping, since its sources and memory channels need
        // sinks to publish their last events.
        self.sinks.ensure_replaceable()?;

        self.refuse_direct_backlog(&wanted)?;
        self.store.adopt(layout, &wanted)?;
        self.open_channels(&wanted)?;
        self.snapshot.stranded = self.store.stranded(&wanted);
        for (channel, log) in &self.snapshot.stranded {
            tracing::warn!("{}", stranded(channel, log.stats(channel).waiting));
        }
        for name in wanted.sources.keys() {
            self.update_pipeline(
                &wanted,
                name,
                chains.remove(name),
                sources.contains_key(name),
            )?;
        }
        for name in sinks.keys() {
            self.snapshot
                .sinks
                .entry(name.clone())
                .or_insert_with(|| Arc::new(Meter::new("sink", name)));
        }
        self.wire_channels(&wanted);
        *self.agent_context.sink_names.write() = wanted.sinks.keys().cloned().collect();
        let is_queued =
            |name: &String, _: &mut _| wanted.direct(&wanted.sinks[name].channel).is_none();
        for (name, sink) in sinks.extract_if(.., is_queued) {
            self.start_sink(&wanted, &name, sink)?;
        }
        for (name, source) in sources {
            let direct_sinks = self.start_direct_sinks(&wanted, &name, &mut sinks)?;
            self.start_source(&name, source, direct_sinks)?;
        }
        self.snapshot.topology = wanted;
        if let Some(mut forwarder) = self.forwarder() {
            (self.forwarders).start("dead letters", move |stop| forwarder.run(stop))?;
        }
        Ok(changes)
    }

    /// A direct channel reads no log, so what waits in one under its name would never land.
    fn refuse_direct_backlog(&self, wanted: &Topology) -> anyhow::Result<()> {
        for name in wanted
            .channels
            .keys()
            .filter(|it| wanted.direct(it).is_some())
        {
            let log = self.store.log_of_channel(name);
            ensure!(
                !log.is_some_and(|log| log.has_unfinished_work(name)),
                "channel `{name}` cannot become direct while events wait in it; run it with its \
                 earlier type and `--once` until they have landed"
            );
        }
        Ok(())
    }

    fn forwarder(&self) -> Option<Forwarder> {
        let Snapshot {
            topology,
            channels,
            letters,
            ..
        } = &self.snapshot;
        let channel = channels.get(topology.letter_channel.as_ref()?)?;
        // A direct channel gets its letters within its source's commits.
        (channel.direct.is_none()).then(|| Forwarder::new(channel.clone(), letters.clone()))
    }

    fn stop_forwarding(&mut self) {
        (self.forwarders).stop(|_| true, &self.store, &self.agent_context.stop);
    }

    /// Forwards the last dead letters of a single run, and waits until they are published.
    fn finish_forwarding(&mut self) {
        self.stop_forwarding();
        if let Some(mut forwarder) = self.forwarder() {
            let (snapshot, stop) = (&self.snapshot, &self.agent_context.stop);
            let flows = || {
                snapshot
                    .channels
                    .values()
                    .all(|it| drain::stuck_sink(it).is_none())
            };
            forwarder.finish(&|| !stop.is_raised() && flows());
            drain::wholly(snapshot, stop);
        }
    }

    /// Waits until the sources have ended and all is published, or the agent is told to stop.
    /// Stuck events fail the run, but only after all the others.
    pub fn finish_once(&mut self) -> anyhow::Result<()> {
        self.await_quiet();
        // What the sources wrote to a remote channel arrived after its reader had finished.
        let topology = self.snapshot.topology.clone();
        for relay in topology
            .relays
            .iter()
            .filter(|_| !topology.sources.keys().eq(&topology.relays))
        {
            if !self.agent_context.stop.is_raised() {
                self.start_source(relay, topology.sources[relay].settings.build()?, None)?;
                self.await_quiet();
            }
        }
        self.finish_forwarding();
        let mut channels = self.snapshot.channels.values();
        if let Some((sink, why)) = channels.find_map(|handle| drain::stuck_sink(handle)) {
            self.agent_context.refuse("sinks", &sink, why);
        }
        Ok(())
    }

    fn await_quiet(&self) {
        let (snapshot, stop) = (&self.snapshot, &self.agent_context.stop);
        (self.sources).await_end(|name| !stop.is_raised() && !drain::is_jammed(snapshot, name));
        drain::wholly(snapshot, stop);
    }

    pub fn stop(&mut self) -> anyhow::Result<()> {
        self.stop_sources(|_| true);
        self.stop_forwarding();
        if let Some(mut forwarder) = self.forwarder() {
            forwarder.finish(&|| false);
        }
        drain::briefly(&self.snapshot, &self.agent_context, |_| true);
        self.stop_sinks(|_| true);
        for handle in self.snapshot.channels.values() {
            handle.spill();
        }
        let closed = self.store.close();
        if self.snapshot.topology.is_all_direct() {
            return Ok(());
        }
        closed
    }

    fn stop_sources(&mut self, leaving: impl Fn(&str) -> bool) {
        let stop = &self.agent_context.stop;
        for name in self.sources.stop(leaving, &self.store, stop) {
            self.snapshot.topology.sources.remove(&name);
        }
    }

    fn stop_sinks(&mut self, leaving: impl Fn(&str) -> bool) {
        let stop = &self.agent_context.stop;
        for name in self.sinks.stop(leaving, &self.store, stop) {
            self.snapshot.topology.sinks.remove(&name);
            self.snapshot.topology.groups.remove(&name);
        }
    }

    fn open_channels(&mut self, wanted: &Topology) -> anyhow::Result<()> {
        let snapshot = &mut self.snapshot;
        let removed = snapshot.channels.extract_if(.., |name, handle| {
            let is_same_kind = handle.direct.is_some() == wanted.direct(name).is_some();
            !(wanted.channels.contains_key(name) && is_same_kind)
        });
        let removed: Vec<_> = removed.collect();
        // All are spilled first, because abandoning one channel forgets which events of the others
        // their sources will read again.
        for (_, handle) in &removed {
            handle.spill();
        }
        for (name, handle) in removed {
            handle.log.abandon_memory(&name);
        }
        snapshot
            .pipelines
            .retain(|name, _| wanted.sources.contains_key(name));
        snapshot
            .sinks
            .retain(|name, _| wanted.sinks.contains_key(name));
        snapshot.topology.channels = wanted.channels.clone();
        for (name, channel) in &wanted.channels {
            let log = self
                .store
                .log_of_channel(name)
                .context("a channel has no log")?
                .clone();
            let wiring = RwLock::new(ChannelWiring {
                limits: channel.limits,
                sources: Vec::new(),
                sinks: Vec::new(),
            });
            snapshot.channels.entry(name.clone()).or_insert_with(|| {
                Arc::new(ChannelHandle {
                    name: name.clone(),
                    log,
                    wiring,
                    direct: channel.direct.as_ref().map(|_| Mutex::default()),
                })
            });
        }
        let logs = self.store.logs().map(|(_, log)| log.clone()).collect();
        *snapshot.letters.write() = DeadLetterStore {
            logs,
            max_bytes: wanted.max_letter_bytes,
        };
        Ok(())
    }

    fn wire_channels(&self, wanted: &Topology) {
        for (name, handle) in &self.snapshot.channels {
            *handle.wiring.write() = ChannelWiring {
                limits: wanted.channels[name].limits,
                sources: wanted
                    .sources_of(name)
                    .map(|s| self.snapshot.pipelines[s].meter.clone())
                    .collect(),
                sinks: wanted
                    .sinks_of(name)
                    .map(|s| self.snapshot.sinks[s].clone())
                    .collect(),
            };
        }
    }

    /// Gives a source its new chain between two batches, and a new pipeline if it restarts.
    fn update_pipeline(
        &mut self,
        wanted: &Topology,
        name: &str,
        chain: Option<Chain>,
        restarts: bool,
    ) -> anyhow::Result<()> {
        let source = &wanted.sources[name];
        let router = || Router::new(&source.selector, &source.channels);
        let (meter, steps) = match (self.snapshot.pipelines.get(name), chain) {
            (Some(pipeline), chain) => {
                // The old chain is dropped after the lock is released.
                let _old = chain.map(|chain| pipeline.steps.lock().chain.give_way_to(chain));
                (pipeline.meter.clone(), pipeline.steps.clone())
            }
            (None, chain) => {
                let steps = Steps {
                    chain: chain.context("a source has no chain")?,
                    router: router(),
                };
                (
                    Arc::new(Meter::new("source", name)),
                    Arc::new(Mutex::new(steps)),
                )
            }
        };
        self.snapshot
            .topology
            .sources
            .insert(name.to_owned(), source.clone());
        if restarts {
            steps.lock().router = router();
            meter.lock().lag = source.settings.profile().lag_unit.is_none().then_some(0);
            let storage = wanted.storage_of(&source.channels);
            let is_in_group = source.settings.profile().commits_to_group;
            let awaits_group = is_in_group && storage == Storage::OnDisk;
            let unaccepted = awaits_group.then(|| {
                let positions = self.snapshot.channels[&source.channels[0]]
                    .log
                    .positions(name);
                let open = |(stream, it)| Some((stream, source.settings.unaccepted(&it)?));
                positions.into_iter().filter_map(open).collect()
            });
            meter.lock().acceptance.restart(unaccepted);
            meter.lock().group = is_in_group.then(Default::default);
            let pipeline = SourcePipeline {
                meter,
                channels: source
                    .channels
                    .iter()
                    .map(|channel| self.snapshot.channels[channel].clone())
                    .collect(),
                storage,
                max_event_size: source.max_event_size,
                steps,
                taps: Taps::default(),
                letters: self.snapshot.letters.clone(),
            };
            self.snapshot
                .pipelines
                .insert(name.to_owned(), Arc::new(pipeline));
        }
        Ok(())
    }

    fn start_source(
        &mut self,
        name: &str,
        source: Box<dyn Source>,
        direct_sinks: Option<Sinks>,
    ) -> anyhow::Result<()> {
        let (pipeline, agent_context) = (
            self.snapshot.pipelines[name].clone(),
            self.agent_context.clone(),
        );
        self.sources.start(name, move |stop| {
            source_runner::run(source, &pipeline, direct_sinks, &agent_context, stop)
        })
    }

    fn runner_context(&self, sink: &str, channel: &str) -> RunnerContext {
        let handle = self.snapshot.channels[channel].clone();
        RunnerContext {
            meter: self.snapshot.sinks[sink].clone(),
            reader: Reader::new(&handle.log, channel, sink),
            handle,
            group: None,
            letters: self.snapshot.letters.clone(),
            agent_context: self.agent_context.clone(),
        }
    }

    /// Takes a source's direct sinks out of `built`, if it has any. They end with the source.
    fn start_direct_sinks(
        &self,
        wanted: &Topology,
        source: &str,
        built: &mut BTreeMap<String, Box<dyn Sink>>,
    ) -> anyhow::Result<Option<Sinks>> {
        let take = |name: &String| {
            Some(DirectSink {
                sink: built.remove(name)?,
                context: self.runner_context(name, &wanted.sinks[name].channel),
            })
        };
        let sinks = Vec::from_iter(wanted.direct_sinks_of(source).into_iter().filter_map(take));
        let started = (!sinks.is_empty()).then(|| Sinks::start(source, sinks, wanted));
        started.transpose()
    }

    fn start_sink(
        &mut self,
        wanted: &Topology,
        name: &str,
        sink: Box<dyn Sink>,
    ) -> anyhow::Result<()> {
        let settings = &wanted.sinks[name];
        let context = self.runner_context(name, &settings.channel);
        let RunnerContext { handle, reader, .. } = &context;

        // The intents of a sink that is gone fall to the first sink to start on their channel.
        let is_first = self
            .snapshot
            .topology
            .sinks_of(&handle.name)
            .next()
            .is_none();
        let is_gone = |sink: &String| wanted.sinks_of(&handle.name).all(|present| present != sink);
        let mut inherited = reader.intents();
        inherited.retain(|intent| intent.sink == name || (is_first && is_gone(&intent.sink)));

        self.groups
            .retain(|group| wanted.groups.values().any(|m| *m == group.membership));
        let group = wanted.groups.get(name).map(|membership| {
            self.snapshot
                .topology
                .groups
                .insert(name.to_owned(), membership.clone());
            let known = self
                .groups
                .iter()
                .find(|group| group.membership == *membership)
                .cloned();
            known.unwrap_or_else(|| {
                self.groups
                    .push_mut(Arc::new(Group::new(membership.clone())))
                    .clone()
            })
        });

        let context = RunnerContext { group, ..context };
        self.sinks.start(name, move |stop| {
            sink_runner::run(sink, context, inherited, stop)
        })?;
        self.snapshot
            .topology
            .sinks
            .insert(name.to_owned(), settings.clone());
        Ok(())
    }
}
