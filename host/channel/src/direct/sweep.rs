//! Clears a shelf of what ended terms left, and has the sinks do the same at the destination.
//!
//! No clock decides that a term has ended. The shelf is listed, and then the group accepts a commit
//! from this agent. So this agent held its streams after each listed term had claimed its anchor,
//! and a term that one of them anchors is over, even if its agent is only frozen.

use std::collections::{BTreeMap, BTreeSet};

use flumewasm_event::GroupOffsets;

use super::intent::NOTES;
use super::step::Progress;
use super::{Address, Answer, Part, SharedIntent, Step, Verdict};

#[derive(Clone, Debug)]
pub(super) struct Sweep {
    own_term: String,
    shelf: String,
    /// Of the streams that this agent has claimed.
    keys: BTreeSet<String>,
    committed: GroupOffsets,
    state: State,
    /// The states that begin the remaining chores, the next one last.
    chores: Vec<State>,
    is_complete: bool,
}

/// The files of one intent.
#[derive(Clone, Debug)]
struct Leftover {
    address: Address,
    files: Vec<String>,
}

#[derive(Clone, Debug)]
enum State {
    Listing,
    Confirming,
    Adopting {
        term: String,
        files: Vec<String>,
    },
    Loading(Leftover),
    /// Asks whether the heir of another stream still needs the intent.
    Comparing(Leftover, SharedIntent),
    Discarding(Leftover, Vec<Part>),
    Removing(Vec<String>),
}

impl Sweep {
    pub fn new(term: &str, shelf: &str, keys: BTreeSet<String>, committed: GroupOffsets) -> Self {
        Self {
            own_term: term.into(),
            shelf: shelf.into(),
            keys,
            committed,
            state: State::Listing,
            chores: Vec::new(),
            is_complete: true,
        }
    }

    pub fn step(&self) -> Step<'_> {
        match &self.state {
            State::Listing => Step::List,
            State::Confirming => Step::Commit(self.committed.clone()),
            State::Adopting { term, files } => Step::Adopt { term, files },
            State::Loading(leftover) => Step::Load(&leftover.address),
            State::Comparing(_, intent) => Step::Fetch(intent.streams.keys().cloned().collect()),
            State::Discarding(_, parts) => Step::Discard(parts),
            State::Removing(files) => Step::Remove(files.clone()),
        }
    }

    /// It ends by saying whether nothing is left for a later sweep.
    pub fn answer(mut self, answer: Answer) -> Progress<Self, bool> {
        let next = match (std::mem::replace(&mut self.state, State::Listing), answer) {
            (State::Listing, Answer::Listed(files)) => {
                self.chores = self.plan(files);
                (!self.chores.is_empty()).then_some(State::Confirming)
            }
            (State::Loading(leftover), Answer::Loaded(intent)) => Some(match intent {
                Some(intent) => State::Comparing(leftover, intent),
                None => State::Removing(leftover.files),
            }),
            (State::Comparing(leftover, intent), Answer::Fetched(offsets)) => {
                let published = leftover.address.verdict_file(Verdict::Published);
                let is_published = leftover.files.contains(&published);
                if !leftover.address.names(&offsets).is_empty() {
                    self.is_complete = false;
                    if !is_published {
                        self.spare_term_of(&leftover.address);
                    }
                    None
                } else if is_published {
                    Some(State::Removing(leftover.files))
                } else {
                    Some(State::Discarding(leftover, intent.contents.parts))
                }
            }
            (State::Discarding(leftover, _), Answer::Done) => Some(State::Removing(leftover.files)),
            (State::Confirming | State::Adopting { .. } | State::Removing(_), Answer::Done) => None,
            (state, answer) => unreachable!("{answer:?} does not answer {state:?}"),
        };
        match next.or_else(|| self.chores.pop()) {
            Some(state) => Progress::Next(Self { state, ..self }),
            None => Progress::Ended(self.is_complete),
        }
    }

    /// The sinks would take an unpublished intent's files for leftovers. It can outlast the claim of
    /// its anchor, if the anchor's topic was created again.
    fn spare_term_of(&mut self, intent: &Address) {
        let spared = intent.name.split('.').next().unwrap_or_default();
        (self.chores).retain(|it| !matches!(it, State::Adopting { term, .. } if term == spared));
    }

    fn plan(&self, mut files: Vec<String>) -> Vec<State> {
        files.sort();
        let mut notes: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut intents: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for file in files {
            let mut words = file.splitn(3, '.');
            let (Some(term), Some(number), Some(kind)) = (words.next(), words.next(), words.next())
            else {
                continue;
            };
            let key = term.split_once('-').map_or("", |(key, _)| key);
            if term == self.own_term || !self.keys.contains(key) {
                continue;
            }
            // What a crash left of any file goes with the intent of its number, if there is one.
            let (kind, name) = match kind {
                NOTES => (&mut notes, term.to_owned()),
                _ => (&mut intents, format!("{term}.{number}")),
            };
            kind.entry(name).or_default().push(file);
        }
        let load = |(name, files)| {
            let shelf = self.shelf.clone();
            let address = Address { shelf, name };
            State::Loading(Leftover { address, files })
        };
        let adopt = |(term, files)| State::Adopting { term, files };
        (notes.into_iter().map(adopt))
            .chain(intents.into_iter().map(load))
            .collect()
    }
}
