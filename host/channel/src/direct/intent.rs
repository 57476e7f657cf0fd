//! What lies on a shelf, and how the group names it.
//!
//! Every file's name begins with its term's, and a dot.

use std::collections::BTreeMap;
use std::ops::Range;

use flumewasm_event::GroupOffsets;
use serde::{Deserialize, Serialize};

/// Offsets, by stream.
pub type Spans = BTreeMap<String, Range<u64>>;

/// How many offsets the spans hold.
pub(super) fn extent(spans: &Spans) -> u64 {
    let lengths = spans.values().map(|it| it.end.saturating_sub(it.start));
    lengths.fold(0, u64::saturating_add)
}

/// All that one commit publishes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedIntent {
    pub streams: Spans,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// In the order in which each sink sealed them.
    pub parts: Vec<Part>,
    /// The dead letters that go to no channel, a line each.
    pub letters: String,
}

impl Contents {
    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.letters.is_empty()
    }
}

/// One intent of one sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub sink: String,
    pub events: u64,
    pub intent: String,
}

/// How the publishing of a decided intent ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Published,
    /// Some part was not published, or may not have been.
    Broken,
}

/// What the group shows of an intent's decision. A stream forgets a name when its topic is deleted,
/// and may then get an offset again in a new topic of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// It was never decided, is done with, or has lost all the streams that showed it.
    Lacking,
    /// It is decided, but some stream that bears its name could not show that alone.
    Fragile,
    /// Each stream that bears its name says that it is decided.
    Lasting,
}

const DECIDED: &str = "decided ";

/// The form of an intent's name which says that all its streams have borne it.
pub(super) fn announced(name: &str) -> String {
    format!("{DECIDED}{name}")
}

/// Where an intent lies. The shelf is part of it, since an heir may have other settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A URL.
    pub shelf: String,
    /// `TERM.NUMBER`.
    pub name: String,
}

impl Address {
    pub fn intent_file(&self) -> String {
        format!("{}.intent", self.name)
    }

    pub fn mark_file(&self) -> String {
        format!("{}.begun", self.name)
    }

    pub fn verdict_file(&self, verdict: Verdict) -> String {
        match verdict {
            Verdict::Published => format!("{}.published", self.name),
            Verdict::Broken => format!("{}.broken", self.name),
        }
    }

    /// The name that the intent's streams bear. Its `extent` tells what is at stake if it is lost.
    pub(super) fn with_extent(&self, extent: u64) -> String {
        format!("{extent} {} {}", self.name, self.shelf)
    }

    /// Undoes [`with_extent`](Self::with_extent) and [`announced`]. Other text gives an address at
    /// which nothing lies.
    pub(super) fn parse(text: &str) -> (Self, u64) {
        let mut words = text.strip_prefix(DECIDED).unwrap_or(text).splitn(3, ' ');
        let mut word = || words.next().unwrap_or_default();
        let (extent, mut name, shelf) = (word().parse(), word().to_owned(), word().to_owned());
        name.retain(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '.'));
        (Self { shelf, name }, extent.unwrap_or(0))
    }

    /// Its name, from each of these streams that bears it.
    pub(super) fn names<'a>(&self, offsets: &'a GroupOffsets) -> Vec<&'a str> {
        let names = offsets.values().filter_map(|it| it.intent.as_deref());
        Vec::from_iter(names.filter(|name| Self::parse(name).0.name == self.name))
    }

    /// `offsets` is what the group has of the intent's `streams`.
    pub(super) fn evidence(&self, streams: &Spans, offsets: &GroupOffsets) -> Evidence {
        let names = self.names(offsets);
        match names.iter().filter(|it| it.starts_with(DECIDED)).count() {
            0 if names.len() < streams.len().max(1) => Evidence::Lacking,
            told if told < names.len() => Evidence::Fragile,
            _ => Evidence::Lasting,
        }
    }
}

pub(super) const NOTES: &str = "notes";

/// The name of a file of a term's notes. The names sort as the numbers do.
pub fn notes_file(term: &str, number: u64) -> String {
    format!("{term}.{number:012}.{NOTES}")
}
