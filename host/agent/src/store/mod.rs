//! The open logs of a locked data directory, and which channel uses which.

mod arrangement;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use flumewasm_channel::disk::LocalDisk;
use flumewasm_channel::{Damage, Log, Tuning};

use crate::data_dir::{DataDir, Layout, try_lock};
use crate::state::index::IndexEntry;
use crate::state::{Anomaly, verify};
use crate::topology::Topology;
use arrangement::follow_moved_logs;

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
