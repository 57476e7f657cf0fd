//! The open logs of a locked data directory, and which channel uses which.
//!
//! Channels that share a source share a log. A channel keeps its log for as long as events wait
//! in it, and a source's positions follow the source.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use flumewasm_channel::disk::LocalDisk;
use flumewasm_channel::{Damage, Log, Tuning};

use crate::data_dir::{DataDir, Layout, try_lock};
use crate::topology::{Cluster, Topology};

struct Opened {
    log: Arc<Log>,
    _lock: File,
}

pub struct Store {
    dir: DataDir,
    layout: Layout,
    logs: BTreeMap<String, Opened>,
    _lock: File,
}

impl Store {
    /// Locks a data directory and opens the logs it knows.
    pub fn open(dir: &DataDir) -> anyhow::Result<Self> {
        Self::open_for(dir, None)
    }

    pub(crate) fn open_for(dir: &DataDir, topology: Option<&Topology>) -> anyhow::Result<Self> {
        dir.ensure_ours()?;
        let Some(lock) = try_lock(dir.path())? else {
            bail!(
                "another agent is using {}; stop it, or pass a different --data-dir",
                dir.path().display()
            );
        };
        let mut store = Self {
            dir: dir.clone(),
            layout: dir.layout()?,
            logs: BTreeMap::new(),
            _lock: lock,
        };
        for (name, path) in store.layout.logs.clone() {
            let users = store
                .layout
                .channels
                .iter()
                .filter(|(_, log)| **log == name);
            let users: Vec<String> = users.map(|(channel, _)| channel.clone()).collect();
            if !dir.path().join(&path).is_dir() {
                let path = dir.path().join(&path);
                tracing::error!(
                    "{} is gone, with the events and positions it held; beginning anew",
                    path.display()
                );
            }
            store.open_log(
                &name,
                topology.map_or_else(Tuning::default, |t| t.tuning(&users)),
            )?;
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
        let syncer = log.clone();
        let thread = std::thread::Builder::new().name("fsync".into());
        thread
            .spawn(move || syncer.keep_synced())
            .context("cannot start a thread")?;
        self.logs
            .insert(name.to_owned(), Opened { log, _lock: lock });
        Ok(())
    }

    pub(crate) fn id(&self) -> &str {
        &self.layout.id
    }

    pub fn logs(&self) -> impl Iterator<Item = (&str, &Arc<Log>)> {
        self.logs
            .iter()
            .map(|(name, opened)| (name.as_str(), &opened.log))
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
        let waiting = |channel: &str| {
            self.log_of_channel(channel)
                .is_some_and(|log| log.stats(channel).waiting > 0)
        };
        let mut bound = present
            .iter()
            .filter(|(channel, _)| pinned(channel) || waiting(channel));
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
        let path: PathBuf = match &cluster.dir {
            Some(dir) => dir.join(format!("flumewasm-{first}")),
            None => Path::new("channels").join(first),
        };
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

    /// Opens the logs of an arrangement and moves positions. Sources that change logs are stopped.
    pub(crate) fn adopt(&mut self, layout: Layout, topology: &Topology) -> anyhow::Result<()> {
        let before = std::mem::replace(&mut self.layout, layout);
        let adopted = self
            .complete(topology)
            .and_then(|()| self.dir.save_layout(&self.layout));
        if adopted.is_err() {
            self.layout = before;
        }
        adopted
    }

    fn complete(&mut self, topology: &Topology) -> anyhow::Result<()> {
        for cluster in topology.clusters() {
            let name = self.layout.channels[&cluster.channels[0]].clone();
            if !self.logs.contains_key(&name) {
                self.open_log(&name, topology.tuning(&cluster.channels))?;
            }
            for source in cluster.sources {
                let earlier = self.layout.sources.insert(source.clone(), name.clone());
                if let Some(earlier) = earlier.filter(|earlier| *earlier != name) {
                    let earlier = &self.logs[&earlier].log;
                    earlier.sync()?;
                    let positions = earlier.positions().remove(&source).unwrap_or_default();
                    self.logs[&name].log.replace_positions(&source, positions)?;
                }
            }
        }
        for channel in self
            .layout
            .channels
            .keys()
            .filter(|c| !topology.channels.contains_key(*c))
        {
            let waiting = self
                .log_of_channel(channel)
                .map_or(0, |log| log.stats(channel).waiting);
            if waiting > 0 {
                tracing::warn!(
                    "{waiting} events wait in channel `{channel}`, which is no longer configured; \
                     configure it again, with a sink, to deliver them"
                );
            }
        }
        Ok(())
    }

    /// Closes every log. What was stored stays stored whether or not this succeeds.
    pub fn close(&self) -> anyhow::Result<()> {
        let results: Vec<_> = self.logs().map(|(_, log)| log.close()).collect();
        results.into_iter().collect()
    }
}
