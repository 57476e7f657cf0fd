//! Decides which log each channel uses, and moves sources' positions to match.
//!
//! Channels that share a source share a log. A channel keeps its log for as long as it has
//! waiting events or unresolved intents there, and a source's positions follow the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::bail;
use flumewasm_event::Positions;

use super::Store;
use crate::data_dir::{DataDir, Layout};
use crate::footprint::Footprint;
use crate::stages::Stages;
use crate::state::{inherit, verify};
use crate::topology::{Cluster, Topology};

impl Store {
    /// Decides on a log for every channel, changing nothing. Those in `pinned` are in use.
    pub(crate) fn arrange(
        &self,
        topology: &Topology,
        pinned: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<Layout> {
        let mut layout = self.layout.clone();
        for cluster in topology.clusters() {
            let log = self.choose_log(&mut layout, &cluster, pinned)?;
            for channel in &cluster.channels {
                let own = &topology.channels[channel].dir;
                if let (Some(own), Some(shared)) = (own, &cluster.dir)
                    && own != shared
                {
                    tracing::warn!(
                        "channel `{channel}` is kept under {}, not {}: channels that share a source share a log",
                        shared.display(),
                        own.display()
                    );
                }
            }
            layout.channels.extend(
                cluster
                    .channels
                    .into_iter()
                    .map(|channel| (channel, log.clone())),
            );
        }
        Ok(layout)
    }

    fn choose_log(
        &self,
        layout: &mut Layout,
        cluster: &Cluster,
        pinned: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<String> {
        let present =
            |channel: &String| Some((channel.clone(), self.layout.channels.get(channel)?.clone()));
        let present: Vec<(String, String)> = cluster.channels.iter().filter_map(present).collect();
        let is_unfinished = |channel: &str| {
            self.log_of_channel(channel)
                .is_some_and(|log| log.has_unfinished_work(channel))
        };
        let mut bound = present
            .iter()
            .filter(|(channel, _)| pinned(channel) || is_unfinished(channel));
        let in_place = |log: &String| {
            let path = &self.layout.logs[log];
            cluster
                .dir
                .as_deref()
                .map_or(path.is_relative(), |dir| path.parent() == Some(dir))
        };

        if let Some((channel, log)) = bound.next() {
            if let Some((other, _)) = bound.find(|(_, other)| other != log) {
                bail!(
                    "channels `{channel}` and `{other}` now share a source, so they must share a log, but each \
                     has its own in use; let one of them drain, then restart with this configuration"
                );
            }
            if !in_place(log) {
                let path = self.dir.path().join(&self.layout.logs[log]);
                tracing::warn!(
                    "channel `{channel}` stays in {} until it is empty at a start",
                    path.display()
                );
            }
            return Ok(log.clone());
        }
        if let Some((_, log)) = present.iter().find(|(_, log)| in_place(log)) {
            return Ok(log.clone());
        }

        let first = &cluster.channels[0];
        let path = cluster.log_path();
        let known = layout.logs.iter().find(|(_, known)| **known == path);
        let name = known.map(|(name, _)| name.clone()).unwrap_or_else(|| {
            let mut names =
                std::iter::once(first.clone()).chain((2..).map(|n| format!("{first}-{n}")));
            names
                .find(|name| !layout.logs.contains_key(name))
                .unwrap_or_default()
        });
        layout.logs.insert(name.clone(), path);
        Ok(name)
    }

    /// Opens the logs of an arrangement and moves positions. Sources that change logs or inputs
    /// are stopped.
    pub(crate) fn adopt(&mut self, layout: Layout, topology: &Topology) -> anyhow::Result<()> {
        let before = std::mem::replace(&mut self.layout, layout);
        let adopted = self.complete(topology).and_then(|succeeded| {
            self.dir.save_layout(&self.layout)?;
            Ok(succeeded)
        });
        // This comes last, so that the positions are handed on again after a crash before the
        // layout is saved.
        for source in adopted.inspect_err(|_| self.layout = before.clone())? {
            let log = &self.logs[&before.sources[&source]].log;
            log.replace_positions(&source, Positions::new())?;
        }
        if let Err(error) = self.stamp().and_then(|entry| entry.save()) {
            tracing::warn!(
                "a later start may not notice that this agent's state is lost or lies elsewhere: \
                 {error:#}; XDG_STATE_HOME names the directory for that record"
            );
        }
        Ok(())
    }

    /// Returns the sources that are gone and whose positions others have taken over.
    fn complete(&mut self, topology: &Topology) -> anyhow::Result<BTreeSet<String>> {
        let footprint = Footprint::of(topology);
        let stored = self.positions_at_stake(&footprint);
        let transfers = inherit::transfers(
            &stored,
            &self.layout.footprint,
            &footprint.inputs,
            topology.streams_of,
        );
        for cluster in topology.clusters() {
            let name = self.layout.channels[&cluster.channels[0]].clone();
            if !self.logs.contains_key(&name) {
                self.open_log(&name, topology.tuning(&cluster.channels))?;
            }
            for source in cluster.sources {
                let earlier = self.layout.sources.insert(source.clone(), name.clone());
                let has_moved = earlier.as_ref().is_some_and(|earlier| *earlier != name);
                let inherited: Vec<_> = transfers.iter().filter(|it| it.to == source).collect();
                if !has_moved && inherited.is_empty() {
                    continue;
                }
                let own = earlier.and_then(|log| Some(self.log(&log)?.positions(&source)));
                let mut positions = own.unwrap_or_default();
                for transfer in inherited {
                    let from = &transfer.from;
                    tracing::info!("source `{source}` goes on from where `{from}` stopped");
                    positions.extend(transfer.positions.clone());
                }
                self.logs[&name].log.replace_positions(&source, positions)?;
            }
        }
        self.layout.footprint.update(footprint);
        self.layout.stages = Stages::of(topology);

        // A source stays on record while it has a position that no other has taken.
        let is_succeeded = |source: &String| {
            let given = transfers.iter().filter(|it| it.from == *source);
            let given: BTreeSet<&String> = given.flat_map(|it| it.positions.keys()).collect();
            !topology.sources.contains_key(source) && given.len() == stored[source].len()
        };
        let donors = transfers.iter().map(|it| it.from.clone());
        let succeeded: BTreeSet<String> = donors.filter(is_succeeded).collect();
        for source in &succeeded {
            self.layout.sources.remove(source);
            self.layout.footprint.retired.remove(source);
        }
        Ok(succeeded)
    }

    /// Every source that has run here, with its positions if another source may take them over.
    ///
    /// Such a source has stopped, and so its positions are synced.
    fn positions_at_stake(&self, wanted: &Footprint) -> BTreeMap<String, Positions> {
        let Layout {
            sources, footprint, ..
        } = &self.layout;
        let is_unchanged = |source: &String| {
            sources.contains_key(source)
                && inherit::reads_as_before(source, footprint, &wanted.inputs)
        };
        let has_heir = !wanted.inputs.keys().all(is_unchanged);
        let at_stake = |source: &String| {
            let log = self.log_of_source(source);
            let log = log.filter(|_| has_heir && !is_unchanged(source));
            (
                source.clone(),
                log.map(|log| log.positions(source)).unwrap_or_default(),
            )
        };
        sources.keys().map(at_stake).collect()
    }
}

/// Finds each log that was moved along with its channel's `dir`, and returns whether any was.
pub(super) fn follow_moved_logs(dir: &DataDir, layout: &mut Layout, topology: &Topology) -> bool {
    let before = layout.logs.clone();
    for cluster in topology.clusters() {
        let known = cluster
            .channels
            .iter()
            .filter_map(|it| layout.channels.get(it));
        for name in known {
            let moved = cluster.log_path();
            let is_taken = layout.logs.values().any(|path| *path == moved);
            let Some(path) = layout.logs.get_mut(name).filter(|_| !is_taken) else {
                continue;
            };
            let holds_a_log = |path: &Path| verify::holds_a_log(&dir.path().join(path));
            if !holds_a_log(path) && holds_a_log(&moved) {
                *path = moved;
            }
        }
    }
    layout.logs != before
}
