//! The closed files that wait for their table's commit, in a sink whose committer
//! [gathers](crate::Committer::GATHERS) them. It does no I/O.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Instant;

use flumewasm_event::EventSet;

use crate::writer::Held;

/// With this many files waiting, every table is committed early.
const MAX_FILES: usize = 4096;

/// The files of one table, merged into one.
struct Commit<S> {
    staged: S,
    held: Held,
    files: usize,
}

pub(crate) struct Gathered<S> {
    tables: BTreeMap<Box<str>, Commit<S>>,
}

impl<S> Gathered<S> {
    pub(crate) fn new() -> Self {
        let tables = BTreeMap::new();
        Self { tables }
    }

    /// `events` are the file's, taken out of `held`.
    pub(crate) fn add(&mut self, staged: S, held: Held, events: EventSet, merge: fn(&mut S, S)) {
        let commit = match self.tables.entry(held.table.clone()) {
            Entry::Vacant(vacant) => vacant.insert(Commit {
                staged,
                held,
                files: 1,
            }),
            Entry::Occupied(occupied) => {
                let commit = occupied.into_mut();
                merge(&mut commit.staged, staged);
                commit.held.due = commit.held.due.min(held.due);
                commit.files += 1;
                commit
            }
        };
        commit.held.numbers.extend(events);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.tables.values().map(|it| it.files).sum::<usize>() >= MAX_FILES
    }

    /// Each table, and when its oldest file falls due.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (&str, Instant)> {
        self.tables.iter().map(|(name, it)| (&**name, it.held.due))
    }

    pub(crate) fn take(&mut self, is_chosen: impl Fn(&str) -> bool) -> Vec<(S, Held)> {
        let chosen = self.tables.extract_if(.., |name, _| is_chosen(name));
        chosen.map(|(_, it)| (it.staged, it.held)).collect()
    }
}
