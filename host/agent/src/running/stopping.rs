//! Ending components, and emptying channels before their sinks end.

use std::time::{Duration, Instant};

use flumewasm_channel::Keep;

use super::Running;
use crate::components;
use crate::lane::Pipe;
use crate::pace::Worker;

/// How long the sinks of a channel that is going away get to empty it.
const DRAIN_MEMORY: Duration = Duration::from_secs(20);
const DRAIN_DISK: Duration = Duration::from_secs(2);

/// How often a wait looks up to see whether it is still worth it.
const GLANCE: Duration = Duration::from_millis(100);

impl Running {
    pub(super) fn stop_sources(&mut self, names: &[String], deadline: Option<Instant>) {
        let workers = self
            .sources
            .extract_if(.., |name, _| names.contains(name))
            .collect();
        self.stop_workers("source", workers, deadline);
        self.board
            .topology
            .sources
            .retain(|name, _| !names.contains(name));
    }

    pub(super) fn stop_sinks(&mut self, names: &[String], deadline: Option<Instant>) {
        let workers = self
            .sinks
            .extract_if(.., |name, _| names.contains(name))
            .collect();
        self.stop_workers("sink", workers, deadline);
        self.board
            .topology
            .sinks
            .retain(|name, _| !names.contains(name));
        self.board
            .topology
            .groups
            .retain(|name, _| !names.contains(name));
    }

    /// A reload has no deadline: a successor must never run beside the component it replaces.
    fn stop_workers(&self, kind: &str, workers: Vec<(String, Worker)>, deadline: Option<Instant>) {
        workers.iter().for_each(|(_, worker)| worker.stop.raise());
        self.store.logs().for_each(|(_, log)| log.wake());
        for (name, worker) in workers {
            while !worker.ended(GLANCE) {
                if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    tracing::warn!(
                        "{kind} `{name}` does not answer and is left behind; the next start tidies up after it"
                    );
                    break;
                }
            }
        }
    }

    /// Lets the sinks of these channels empty them, for as long as that seems worth waiting for.
    pub(super) fn drain(&self, chosen: impl Fn(&str) -> bool) {
        let began = Instant::now();
        for (name, pipe) in self.board.pipes.iter().filter(|(name, _)| chosen(name)) {
            let in_memory = self.board.topology.channels[name].keep == Keep::InMemory;
            let patience = if in_memory { DRAIN_MEMORY } else { DRAIN_DISK };
            let working = || {
                pipe.ends
                    .read()
                    .sinks
                    .iter()
                    .any(|sink| sink.read().fault.is_none())
            };
            let emptied = empty(pipe, || {
                began.elapsed() < patience
                    && working()
                    && self.surroundings.refusal.lock().is_none()
            });
            if !emptied && in_memory {
                tracing::warn!(
                    "memory channel `{name}` still holds {} events; only Kafka and file sources will read theirs again",
                    pipe.log.stats(name).waiting
                );
            }
        }
    }

    /// Waits until the sources have ended and all is published, or the agent is told to stop.
    pub fn finish_once(&mut self) -> anyhow::Result<()> {
        self.await_quiet();
        // What the sources wrote to a Kafka channel arrived after its reader had finished.
        let topology = self.board.topology.clone();
        for relay in topology
            .relays
            .iter()
            .filter(|_| !topology.sources.keys().eq(&topology.relays))
        {
            if !self.surroundings.stop.is_raised() {
                self.start_source(relay, components::source(&topology.sources[relay].kind)?)?;
                self.await_quiet();
            }
        }
        Ok(())
    }

    fn await_quiet(&self) {
        let wanted = || !self.surroundings.stop.is_raised();
        for worker in self.sources.values() {
            while wanted() && !worker.ended(GLANCE) {}
        }
        for pipe in self
            .board
            .pipes
            .values()
            .filter(|pipe| !pipe.ends.read().sinks.is_empty())
        {
            empty(pipe, wanted);
        }
    }

    /// Stops everything, giving each of sources and sinks `grace` to do so.
    pub fn stop(&mut self, grace: Duration) -> anyhow::Result<()> {
        let sources: Vec<String> = self.sources.keys().cloned().collect();
        self.stop_sources(&sources, Some(Instant::now() + grace));
        self.drain(|_| true);
        let sinks: Vec<String> = self.sinks.keys().cloned().collect();
        self.stop_sinks(&sinks, Some(Instant::now() + grace));
        self.store.close()
    }
}

/// Has a channel's sinks publish all of it, and returns whether they did while it was `wanted`.
fn empty(pipe: &Pipe, wanted: impl Fn() -> bool) -> bool {
    pipe.log.order_publish(&pipe.name);
    while !pipe.log.await_empty(&pipe.name, GLANCE) {
        if !wanted() {
            return false;
        }
    }
    true
}
