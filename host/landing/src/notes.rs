//! What a sink stores in its channel about each directory that it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flumewasm_event::{Result, SinkContext};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::temporary::Owner;

/// A note's key is this and the directory's URL.
const DIRECTORY: &str = "directory ";

/// Begins the key of a note that names one temporary by its URL. Such notes are only read.
const TEMPORARY: &str = "draft ";

const VERSION: u32 = 1;

/// The partition of a Hive table that a directory is to be registered as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TablePartition {
    pub database: String,
    pub table: String,
    pub values: Vec<String>,
}

/// Says that a directory may hold temporaries, and what else it may be owed. Stored as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    version: u32,
    /// What its sink's encoder calls the table that it belongs to, if that is known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) table: String,
    /// When its period of time ends, if it is to be marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) end_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) partition: Option<TablePartition>,
    /// The sinks that it was taken over from, whose temporaries are this sink's to remove. One
    /// of another agent is named `AGENT/SINK`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) former_sinks: BTreeSet<String>,
    /// Temporaries that are this sink's to remove, although their names do not show it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) temporaries: BTreeSet<String>,
}

impl Note {
    pub(crate) fn new() -> Self {
        Self {
            version: VERSION,
            table: String::new(),
            end_ms: None,
            partition: None,
            former_sinks: BTreeSet::new(),
            temporaries: BTreeSet::new(),
        }
    }

    pub(crate) fn key(url: &str) -> String {
        format!("{DIRECTORY}{url}")
    }

    /// Returns the directory's URL and its note, unless the key is about something else. A value
    /// that cannot be read still says that the directory may hold temporaries.
    pub(crate) fn decode<'a>(key: &'a str, value: &[u8]) -> Option<(&'a str, Self)> {
        if let Some(url) = key.strip_prefix(DIRECTORY) {
            let note = serde_json::from_slice::<Self>(value).ok();
            let note = note.filter(|note| note.version == VERSION);
            return Some((url, note.unwrap_or_else(Self::new)));
        }
        let (url, name) = key.strip_prefix(TEMPORARY)?.rsplit_once('/')?;
        let mut note = Self::new();
        note.temporaries.insert(name.to_owned());
        Some((url, note))
    }

    /// Whether this is a temporary that the note has been left to remove.
    pub(crate) fn inherits(&self, agent: &str, name: &str) -> bool {
        let is_owner = |former: &String| {
            let (agent, sink) = former.split_once('/').unwrap_or((agent, former));
            Owner::new(agent, sink).owns(name)
        };
        self.temporaries.contains(name) || self.former_sinks.iter().any(is_owner)
    }

    /// Adds what another note about the same directory asks for.
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.table = other.table;
        self.end_ms = self.end_ms.max(other.end_ms);
        self.partition = self.partition.take().or(other.partition);
        self.former_sinks.append(&mut other.former_sinks);
        self.temporaries.append(&mut other.temporaries);
    }
}

/// Changes to notes, gathered so that many share one write. Each temporary holds a reference, and
/// saves them before it is created.
pub(crate) struct NoteWriter {
    pub(crate) context: Arc<dyn SinkContext>,
    unsaved: Mutex<BTreeMap<String, Option<Vec<u8>>>>,
}

impl NoteWriter {
    pub(crate) fn new(context: Arc<dyn SinkContext>) -> Self {
        let unsaved = Mutex::default();
        Self { context, unsaved }
    }

    pub(crate) fn set(&self, url: &str, note: &Note) {
        let value = serde_json::to_vec(note).expect("only strings and numbers");
        self.unsaved.lock().insert(Note::key(url), Some(value));
    }

    pub(crate) fn remove(&self, key: String) {
        self.unsaved.lock().insert(key, None);
    }

    /// Makes every change so far durable. After an error they are all still to be saved.
    pub(crate) fn save(&self) -> Result<()> {
        let mut unsaved = self.unsaved.lock();
        if !unsaved.is_empty() {
            self.context.note(Vec::from_iter(unsaved.clone()))?;
            unsaved.clear();
        }
        Ok(())
    }
}
