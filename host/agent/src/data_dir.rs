//! The data directory, and the record of where its logs are.
//!
//! ```text
//! lock  control.sock  layout.json  layout.spare.json  stamp.v1.json  replays.v1.json
//! channels/<log>/  plugins/
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use flumewasm_channel::disk::{Disk, LocalDisk, install};
use flumewasm_settings::absolute;
use serde::{Deserialize, Serialize};

use crate::footprint::Footprint;
use crate::stages::Stages;

/// Under the working directory, the parent of default data directories.
const DEFAULT_PARENT: &str = "flumewasm-data";

const SOCKET: &str = "control.sock";

/// The two copies of the layout, in the order in which they are written and read. Either is enough.
const LAYOUT_FILES: [&str; 2] = ["layout.json", "layout.spare.json"];

/// Raised whenever an earlier release would take something in the directory for damage.
const LAYOUT_VERSION: u32 = 2;

/// Records which log each channel and source uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    version: u32,
    /// Marks this agent's temporary files and Kafka commits.
    pub id: String,
    /// Directories by log name. A relative one is inside the data directory.
    pub logs: BTreeMap<String, PathBuf>,
    /// Log names by channel.
    pub channels: BTreeMap<String, String>,
    /// Log names by source.
    pub sources: BTreeMap<String, String>,
    /// What each of those sources last read, and where the sinks last wrote.
    #[serde(default)]
    pub footprint: Footprint,
    #[serde(default)]
    pub stages: Stages,
}

/// All the state of one agent that its configuration does not place elsewhere.
#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

/// Takes the lock of a directory. `None` means that another process has it.
pub(crate) fn try_lock(dir: &Path) -> anyhow::Result<Option<File>> {
    let cannot = || format!("cannot use the directory {}", dir.display());
    LocalDisk.create_dir(dir).with_context(cannot)?;
    let file = File::create(dir.join("lock")).with_context(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}

impl DataDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(absolute(path.into()))
    }

    /// `flumewasm-data/<file stem>-<agent>`, or just the stem for a TOML file.
    pub fn default_for(config: &Path, agent: Option<&str>) -> Self {
        let mut name = config.file_stem().unwrap_or_default().to_owned();
        name.extend(
            agent
                .map(|agent| format!("-{agent}"))
                .as_ref()
                .map(AsRef::as_ref),
        );
        Self::new(Path::new(DEFAULT_PARENT).join(name))
    }

    /// The given directory, or else the only one under the working directory. Of several, the only
    /// one whose agent runs will do.
    pub fn find(given: Option<&Path>) -> anyhow::Result<Self> {
        if let Some(path) = given {
            let dir = Self::new(path);
            ensure!(
                dir.path().join("lock").exists(),
                "{} is not the data directory of an agent",
                path.display()
            );
            return Ok(dir);
        }
        let found = Self::under_working_directory();
        let running: Vec<&Self> = found.iter().filter(|dir| dir.is_running()).collect();
        match (found.as_slice(), running.as_slice()) {
            ([only], _) | (_, &[only]) => Ok(only.clone()),
            ([], _) => bail!(
                "no agent has its data under ./{DEFAULT_PARENT}; run this where the agent runs, or pass --data-dir"
            ),
            _ => {
                let names: Vec<_> = found
                    .iter()
                    .map(|dir| dir.0.display().to_string())
                    .collect();
                bail!(
                    "there are several data directories ({}); choose one with --data-dir",
                    names.join(", ")
                )
            }
        }
    }

    /// Each of the default directories once, however many links lead to it.
    pub(crate) fn under_working_directory() -> Vec<Self> {
        let entries = fs::read_dir(DEFAULT_PARENT).into_iter().flatten().flatten();
        let paths: BTreeSet<PathBuf> = entries
            .filter_map(|entry| entry.path().canonicalize().ok())
            .filter(|path| path.join("lock").exists())
            .collect();
        paths.into_iter().map(Self).collect()
    }

    /// Absolute.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether an agent has run here.
    pub fn has_state(&self) -> bool {
        LAYOUT_FILES.iter().any(|name| self.0.join(name).exists())
    }

    pub fn is_running(&self) -> bool {
        self.at_socket(|path| UnixStream::connect(path)).is_ok()
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    /// Socket addresses hold about 100 bytes, so a deep directory is reached through a descriptor.
    pub(crate) fn at_socket<T>(&self, action: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        match action(&self.socket()) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let dir = File::open(&self.0)?;
                let path = format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd());
                action(Path::new(&path))
            }
            result => result,
        }
    }

    /// Refuses a directory that another user owns. The agent could not reopen files that another
    /// user, even root, wrote there.
    pub(crate) fn ensure_ours(&self) -> anyhow::Result<()> {
        let us = rustix::process::geteuid().as_raw();
        let owner = fs::metadata(self.0.join(LAYOUT_FILES[0])).map_or(us, |file| file.uid());
        ensure!(
            owner == us,
            "{} belongs to user {owner}; run this as that user, as with `sudo -u '#{owner}'`",
            self.0.display()
        );
        Ok(())
    }

    pub(crate) fn layout(&self) -> anyhow::Result<Layout> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let mut damaged = false;
        for name in LAYOUT_FILES {
            let path = self.0.join(name);
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
            };
            if serde_json::from_slice(&bytes).is_ok_and(|v: Versioned| v.version > LAYOUT_VERSION) {
                bail!(
                    "{} was written by a later release of flumewasm; run that release",
                    path.display()
                );
            }
            match serde_json::from_slice(&bytes) {
                Ok(layout) => {
                    return Ok(Layout {
                        version: LAYOUT_VERSION,
                        ..layout
                    });
                }
                Err(error) => tracing::warn!("{} is damaged ({error})", path.display()),
            }
            damaged = true;
        }
        if damaged {
            tracing::warn!(
                "this agent takes a new id and finds its logs by their channels' names; \
                 hidden temporary files of its last run may stay behind"
            );
        }
        Ok(Layout {
            version: LAYOUT_VERSION,
            id: format!("{:016x}", fastrand::u64(..)),
            logs: BTreeMap::new(),
            channels: BTreeMap::new(),
            sources: BTreeMap::new(),
            footprint: Footprint::default(),
            stages: Stages::default(),
        })
    }

    pub(crate) fn save_layout(&self, layout: &Layout) -> anyhow::Result<()> {
        LAYOUT_FILES
            .iter()
            .try_for_each(|name| self.save(name, layout))
    }

    /// Replaces a JSON file atomically and durably, unless it says this already.
    pub(crate) fn save(&self, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
        let path = self.0.join(name);
        let json = serde_json::to_string_pretty(value)? + "\n";
        if fs::read(&path).ok().as_deref() != Some(json.as_bytes()) {
            install(&LocalDisk, &path, &[json.as_bytes()])
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Reads each log as it is now, whether or not its agent runs.
    pub fn views(&self) -> anyhow::Result<BTreeMap<String, flumewasm_channel::View>> {
        let logs = self.layout()?.logs.into_iter();
        let logs = logs.map(|(name, path)| (name, self.0.join(path)));
        logs.filter(|(_, path)| path.is_dir())
            .map(|(name, path)| {
                Ok((
                    name,
                    flumewasm_channel::View::read(std::sync::Arc::new(LocalDisk), &path)?,
                ))
            })
            .collect()
    }

    /// Those of the last configuration. An earlier release recorded only sources and channels.
    pub fn stages(&self) -> anyhow::Result<Stages> {
        let layout = self.layout()?;
        let mut stages = layout.stages;
        (stages.names).extend(layout.sources.keys().map(|it| format!("source {it}")));
        (stages.names).extend(layout.channels.keys().map(|it| format!("channel {it}")));
        Ok(stages)
    }

    /// Where each source resumes.
    pub fn positions(&self) -> anyhow::Result<BTreeMap<String, flumewasm_event::Positions>> {
        let views = self.views()?;
        let of = |(source, log): (String, String)| {
            let positions = views.get(&log)?.positions().get(&source)?.clone();
            Some((source, positions))
        };
        Ok(self.layout()?.sources.into_iter().filter_map(of).collect())
    }
}
