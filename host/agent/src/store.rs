//! The open logs of a locked data directory, and which channel uses which.
//!
//! Channels that share a source share a log. A channel keeps its log for as long as it has
//! waiting events or unresolved intents there, and a source's positions follow the source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use flumewasm_channel::disk::LocalDisk;
use flumewasm_channel::{Damage, Log, Tuning};
use flumewasm_event::Positions;

use crate::data_dir::{DataDir, Layout, try_lock};
use crate::footprint::Footprint;
use crate::stages::Stages;
use crate::state::index::IndexEntry;
use crate::state::{Anomaly, inherit, verify};
use crate::topology::{Cluster, Topology};

struct LockedLog {
    log: Arc<Log>,
    _lock: File,
}

pub struct Store {
    dir: DataDir,
    layout: Layout,
    logs: BTreeMap<String, LockedLog>,
    _lock: File,
}

fn lock(dir: &DataDir) -> anyhow::Result<File> {
    try_lock(dir.path())?.with_context(|| {
        format!(
            "another agent is using {}; stop it, or pass a different --data-dir",
            dir.path().display()
        )
    })
}

impl Store {
    /// Locks a data directory and opens the logs it knows.
    pub fn open(dir: &DataDir) -> anyhow::Result<Self> {
        Self::open_for(dir, &Topology::default())
    }

    pub(crate) fn open_for(dir: &DataDir, topology: &Topology) -> anyhow::Result<Self> {
        dir.ensure_ours()?;
        let lock = lock(dir)?;
        let mut layout = dir.layout()?;
        // Saved even if the start is refused, since `accept` has no configuration to find it by.
        if follow_moved_logs(dir, &mut layout, topology) {
            dir.save_layout(&layout)?;
        }
        if let Some(anomaly) = verify::anomalies(dir, &layout).first()
            && !topology.is_all_direct()
        {
            return Err(anomaly.refusal(dir.path()));
        }
        Self::with_logs(dir, layout, lock, topology)
    }

    /// Takes a data directory as it is now, and returns what would have refused a start.
    pub fn accept(dir: &DataDir) -> anyhow::Result<Vec<Anomaly>> {
        dir.ensure_ours()?;
        if !dir.has_state() {
            let mut lost = IndexEntry::all();
            lost.retain(|entry| entry.is_at(dir.path()));
            ensure!(
                !lost.is_empty(),
                "{} is not the data directory of an agent",
                dir.path().display()
            );
            lost.iter().for_each(IndexEntry::forget);
            return Ok(vec![Anomaly::Emptied(dir.path().to_owned())]);
        }
        let lock = lock(dir)?;
        let mut layout = dir.layout()?;
        let anomalies = verify::anomalies(dir, &layout);
        // A log that is gone and that nothing uses is not made again.
        let users = layout.channels.values().chain(layout.sources.values());
        let used: BTreeSet<&String> = users.collect();
        layout.logs.retain(|name, path| {
            used.contains(name) || verify::holds_a_log(&dir.path().join(path))
        });
        dir.save_layout(&layout)?;
        let store = Self::with_logs(dir, layout, lock, &Topology::default())?;
        store.close_logs()?;
        // The next start says why, if the index cannot be written.
        let _ = store.stamp()?.save();
        Ok(anomalies)
    }

    fn with_logs(
        dir: &DataDir,
        layout: Layout,
        lock: File,
        topology: &Topology,
    ) -> anyhow::Result<Self> {
        let mut store = Self {
            dir: dir.clone(),
            layout: layout.clone(),
            logs: BTreeMap::new(),
            _lock: lock,
        };
        for name in layout.logs.keys() {
            let users = layout.channels.iter().filter(|(_, log)| *log == name);
            let users: Vec<String> = users.map(|(channel, _)| channel.clone()).collect();
            store.open_log(name, topology.tuning(&users))?;
        }
        Ok(store)
    }

    fn open_log(&mut self, name: &str, tuning: Tuning) -> anyhow::Result<()> {
        let path = self.dir.path().join(&self.layout.logs[name]);
        let Some(lock) = try_lock(&path)? else {
            bail!(
                "another agent is using {}; give this channel a `dir` of its own",
                path.display()
            );
        };
        let (log, damage) = Log::open(Arc::new(LocalDisk), &path, tuning)?;
        for found in damage {
            match found {
                Damage::TornTail { .. } => tracing::info!("{found}"),
                _ => tracing::error!("{found}"),
            }
        }
        let duties = [
            ("fsync", Log::keep_synced as fn(&Log)),
            ("compaction", Log::keep_compacted),
        ];
        for (name, duty) in duties {
            let (log, thread) = (log.clone(), std::thread::Builder::new().name(name.into()));
            let spawned = thread.spawn(move || duty(&log));
            spawned.context("cannot start a thread")?;
        }
        self.logs
            .insert(name.to_owned(), LockedLog { log, _lock: lock });
        Ok(())
    }

    pub(crate) fn id(&self) -> &str {
        &self.layout.id
    }

    pub fn logs(&self) -> impl Iterator<Item = (&str, &Arc<Log>)> {
        self.logs
            .iter()
            .map(|(name, locked)| (name.as_str(), &locked.log))
    }

    pub fn log(&self, name: &str) -> Option<&Arc<Log>> {
        Some(&self.logs.get(name)?.log)
    }

    pub(crate) fn log_of_channel(&self, channel: &str) -> Option<&Arc<Log>> {
        self.log(self.layout.channels.get(channel)?)
    }

    pub fn log_of_source(&self, source: &str) -> Option<&Arc<Log>> {
        self.log(self.layout.sources.get(source)?)
    }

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

    /// The channels that hold events or intents and are not in `topology`, with their logs.
    pub(crate) fn stranded(&self, topology: &Topology) -> BTreeMap<String, Arc<Log>> {
        let channels = self.layout.channels.keys();
        channels
            .filter(|channel| !topology.channels.contains_key(*channel))
            .filter_map(|channel| Some((channel.clone(), self.log_of_channel(channel)?.clone())))
            .filter(|(channel, log)| log.has_unfinished_work(channel))
            .collect()
    }

    /// Stamps the directories, and returns what to put in the index.
    fn stamp(&self) -> anyhow::Result<IndexEntry> {
        verify::renew(&self.dir, &self.layout)
            .with_context(|| format!("cannot write in {}", self.dir.path().display()))
    }

    fn close_logs(&self) -> anyhow::Result<()> {
        let results = Vec::from_iter(self.logs().map(|(_, log)| log.close()));
        results.into_iter().collect()
    }

    /// Closes every log. What was stored stays stored whether or not this succeeds.
    pub fn close(&self) -> anyhow::Result<()> {
        let closed = self.close_logs();
        // The last stamp is still true if this fails, and the start has said why it would.
        let _ = self.stamp().and_then(|entry| entry.save());
        closed
    }
}

/// Finds each log that was moved along with its channel's `dir`, and returns whether any was.
fn follow_moved_logs(dir: &DataDir, layout: &mut Layout, topology: &Topology) -> bool {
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
