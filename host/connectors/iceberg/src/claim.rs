//! Claims: how the files of a writer that died before it sealed them are found and removed.
//!
//! All the files of one commit have a random token in their names. Before the first of them
//! exists, a claim in the table's metadata directory names that token.
//!
//! - A claim is given up, durably, before its intent exists. So a sweep never meets an intent's files.
//! - A claim lapses. Its writer seals nothing after that, and other writers sweep it only later.
//! - A claim could come back, through a delayed request or a restored bucket. So its files are
//!   removed only if the table's history also proves that they were never committed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use flumewasm_event::{Error, Result, Scope, now_ms};
use flumewasm_iceberg_catalog::Table;
use flumewasm_iceberg_format::DataFile;
use flumewasm_iceberg_format::metadata::TableMetadata;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::place::{Place, failed};
use crate::tables::Target;

const DIRECTORY: &str = "flumewasm-claims";
const VERSION: u32 = 1;

/// A claim outlasts its commit's interval by this much. It is swept this much later again, which
/// allows for clocks that differ.
const GRACE_MS: i64 = 15 * 60_000;

/// The key in a snapshot's summary that holds the token of its files.
pub const TOKEN: &str = "flumewasm.token";

/// The names of the manifests that any agent has written begin with this.
pub const MANIFEST_PREFIX: &str = "flumewasm-";

pub fn new_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

pub fn manifest_name(token: &str) -> String {
    format!("{MANIFEST_PREFIX}{token}-m0.avro")
}

/// The files of one commit. Claims and intents store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileSet {
    pub token: String,
    /// The URL of the directory that holds the data files.
    pub directory: String,
    /// A snapshot that adds them has a higher sequence number than this.
    pub after: i64,
}

impl FileSet {
    /// Whether the table still has the snapshot that added the files.
    pub fn has_snapshot(&self, metadata: &TableMetadata) -> bool {
        (metadata.snapshots.iter()).any(|it| it.summary.get(TOKEN) == Some(&self.token))
    }

    /// Whether the table still has every snapshot that could have added the files, and none did.
    pub fn is_proved_uncommitted(&self, metadata: &TableMetadata) -> bool {
        let since = (metadata.snapshots.iter()).filter(|it| it.sequence_number > self.after);
        let others = since.filter(|it| it.summary.get(TOKEN) != Some(&self.token));
        Some(others.count() as i64) == metadata.last_sequence_number.checked_sub(self.after)
    }

    /// Removes the files, which nobody will commit from now on, unless they may be in the table.
    pub fn discard(&self, table: &Table) -> Result<()> {
        if self.is_proved_uncommitted(&table.metadata) {
            self.remove_data(&Place::new(table, &self.directory)?, &[])?;
            (Place::metadata_directory(table)?.join(&manifest_name(&self.token))).remove()?;
        }
        Ok(())
    }

    fn remove_data(&self, directory: &Place, kept: &[DataFile]) -> Result<()> {
        let prefix = format!("{}-", self.token);
        if let Some(bucket) = directory.at.bucket() {
            let (path, prefix) = (&directory.at.path, format!("/{prefix}"));
            // A store that will not list uploads leaves them to the bucket's own rules.
            match bucket.abort_uploads(path, |upload| upload.path.contains(&prefix)) {
                Err(error) if flumewasm_fs::is_outage(&error) => return Err(failed(error)),
                Err(error) => tracing::debug!("unfinished uploads are left: {error}"),
                Ok(()) => {}
            }
        }
        let kept: HashSet<&str> = kept.iter().map(|file| &*file.path).collect();
        let names = directory.list()?;
        let files = names.iter().filter(|name| name.starts_with(&prefix));
        let mut strays =
            (files.map(|name| directory.join(name))).filter(|it| !kept.contains(&*it.url));
        strays.try_for_each(|file| file.remove())
    }
}

/// What a claim's file holds, as JSON.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    table_uuid: String,
    #[serde(flatten)]
    files: FileSet,
}

/// What the files of one table share from one commit to the next.
pub struct Claim {
    pub target: Arc<Target>,
    pub files: FileSet,
    /// Tells this sink's claims on the table from all others.
    owner: String,
    directory: Place,
    lapses_ms: i64,
    is_staked: Mutex<bool>,
    begun: AtomicU32,
    has_strays: AtomicBool,
}

impl Claim {
    /// It touches no storage until it is [staked](Self::stake).
    pub fn new(target: Arc<Target>, owner: String, interval: Duration) -> Self {
        // HDFS allows a million names in one directory, and a sweep lists the whole of it.
        let hour = jiff::Timestamp::now().strftime("%F-%H").to_string();
        let directory = target.data.join(&hour);
        let lasts_ms = i64::try_from(2 * interval.as_millis()).unwrap_or(i64::MAX);
        Self {
            files: FileSet {
                token: new_token(),
                directory: directory.url.clone(),
                after: target.sequence_number,
            },
            target,
            owner,
            directory,
            lapses_ms: (now_ms() + GRACE_MS).saturating_add(lasts_ms),
            is_staked: Mutex::new(false),
            begun: AtomicU32::new(0),
            has_strays: AtomicBool::new(false),
        }
    }

    fn name(&self) -> String {
        format!("{}.{}.{}", self.lapses_ms, self.owner, self.files.token)
    }

    fn claims(&self) -> Place {
        self.target.metadata.join(DIRECTORY)
    }

    pub fn next_file(&self) -> Place {
        let number = self.begun.fetch_add(1, Ordering::Relaxed);
        (self.directory).join(&format!("{}-{number}.parquet", self.files.token))
    }

    /// Writes the claim, unless that has been done.
    pub fn stake(&self) -> Result<()> {
        let mut is_staked = self.is_staked.lock();
        if !*is_staked {
            let stored = Stored {
                version: VERSION,
                table_uuid: self.target.layout.uuid.clone(),
                files: self.files.clone(),
            };
            let file = self.claims().join(&self.name());
            let written = file.write(&serde_json::to_vec(&stored).expect("plain data"));
            // What a failed attempt has left must not be in the way of the next.
            if written.as_ref().is_err_and(|it| it.scope() == Scope::Table) {
                let _ = file.remove();
            }
            written?;
            *is_staked = true;
        }
        Ok(())
    }

    /// Records that one of its files was given up.
    pub fn note_stray(&self) {
        self.has_strays.store(true, Ordering::Relaxed);
    }

    /// Makes the names of the `kept` files durable, removes the others, and gives the claim up.
    pub fn give_up(&self, kept: &[DataFile]) -> Result<()> {
        if self.has_strays.load(Ordering::Relaxed) {
            self.files.remove_data(&self.directory, kept)?;
        }
        self.directory.sync()?;
        self.check_not_lapsed()?;
        self.claims().join(&self.name()).remove()?;
        // This syncs the metadata directory too, and so the name of the manifest.
        self.claims().sync()?;
        self.check_not_lapsed()
    }

    fn check_not_lapsed(&self) -> Result<()> {
        if now_ms() < self.lapses_ms {
            return Ok(());
        }
        let why = "its files have waited so long that another agent may take them for abandoned, \
                   so their rows are written again";
        Err(Error::retryable(Scope::Table, why))
    }

    /// Removes the files of this sink's earlier claims on the table, and of others' that have
    /// lapsed. Returns how many claims it removed.
    pub fn sweep_others(&self, table: &Table) -> Result<u64> {
        let (claims, own_name, mut swept) = (self.claims(), self.name(), 0);
        let is_abandoned = |name: &&String| {
            let [lapses_ms, owner, _] = Vec::from_iter(name.split('.'))[..] else {
                return false;
            };
            let has_lapsed = lapses_ms
                .parse()
                .is_ok_and(|ms: i64| ms < now_ms() - GRACE_MS);
            **name != own_name && (owner == self.owner || has_lapsed)
        };
        for name in claims.list()?.iter().filter(is_abandoned) {
            let claim = claims.join(name);
            // One that was cut short has no files yet.
            if let Ok(stored) = serde_json::from_slice::<Stored>(&claim.read()?) {
                // Tables may share a directory.
                if (stored.version, &stored.table_uuid) != (VERSION, &table.metadata.table_uuid) {
                    continue;
                }
                if name.ends_with(&format!(".{}", stored.files.token)) {
                    stored.files.discard(table)?;
                }
            }
            claim.remove()?;
            swept += 1;
        }
        Ok(swept)
    }
}
