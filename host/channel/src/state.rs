//! What the synced records of a log add up to.

use std::collections::BTreeMap;
use std::ops::Range;

use flumewasm_event::{EventSet, Positions};

use crate::change::{Change, Counters, Intent, LetterFile, StoredLetter};
use crate::segment::Segment;

#[derive(Debug, Default)]
pub(crate) struct State {
    pub next: Counters,
    /// By sequence number. The last is the one being written.
    pub segments: BTreeMap<u64, Segment>,
    /// By channel, the events that are neither delivered nor given up.
    pub pending: BTreeMap<String, EventSet>,
    /// By source.
    pub positions: BTreeMap<String, Positions>,
    pub intents: BTreeMap<u64, Intent>,
    /// By sink.
    pub notes: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    /// The dead letters that are not yet copied out of the log.
    pub letters: BTreeMap<u64, StoredLetter>,
    pub letter_bytes: u64,
    pub letter_files: BTreeMap<u64, LetterFile>,
}

pub(crate) fn set_of(numbers: Range<u64>) -> EventSet {
    let mut set = EventSet::new();
    set.insert_range(numbers);
    set
}

/// The lowest member of `set` within `range`.
pub(crate) fn first_in(set: &EventSet, range: &Range<u64>) -> Option<u64> {
    let below = range.start.checked_sub(1).map_or(0, |last| set.rank(last));
    set.select(below).filter(|first| range.contains(first))
}

pub(crate) fn update<V>(map: &mut BTreeMap<String, V>, key: String, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

impl State {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Begin(next) => {
                *self = Self::default();
                self.next = next;
            }
            Change::Segment(segment) => {
                self.segments.insert(segment.id.sequence, segment);
            }
            Change::Queue { channel, events } => {
                self.reserve_numbers(&events);
                *self.pending.entry(channel).or_default() |= events;
            }
            Change::Release {
                channel, events, ..
            } => {
                *self.pending.entry(channel).or_default() -= events;
            }
            Change::Position {
                source,
                key,
                position,
            } => {
                update(self.positions.entry(source).or_default(), key, position);
            }
            Change::Intent(intent) => {
                self.reserve_numbers(&intent.events);
                self.next.intent = self.next.intent.max(intent.id.saturating_add(1));
                self.intents.insert(intent.id, intent);
            }
            Change::Resolve(id) => {
                self.intents.remove(&id);
            }
            Change::Note { sink, key, value } => {
                update(self.notes.entry(sink).or_default(), key, value);
            }
            Change::Letter(letter) => {
                self.next.letter = self.next.letter.max(letter.number.saturating_add(1));
                self.letter_bytes += letter.size();
                self.letters.insert(letter.number, *letter);
            }
            Change::LetterFile(file) => {
                let after = file.live.max().map_or(0, |last| last.saturating_add(1));
                self.next.letter = self.next.letter.max(after);
                self.forget_letters(&file.live);
                self.letter_files.insert(file.first, file);
            }
            Change::Retire(numbers) => {
                self.forget_letters(&numbers);
                for file in self.letter_files.values_mut() {
                    file.live -= &numbers;
                }
            }
        }
    }

    fn reserve_numbers(&mut self, events: &EventSet) {
        let after = events.max().map_or(0, |last| last.saturating_add(1));
        self.next.event = self.next.event.max(after);
    }

    fn forget_letters(&mut self, numbers: &EventSet) {
        let gone = self
            .letters
            .extract_if(.., |number, _| numbers.contains(*number));
        self.letter_bytes -= gone.map(|(_, letter)| letter.size()).sum::<u64>();
    }

    /// The changes that rebuild this state, less the events that are only in memory.
    pub fn snapshot(&self, in_memory: &EventSet) -> Vec<Change> {
        let mut changes = vec![Change::Begin(self.next)];
        changes.extend(self.segments.values().cloned().map(Change::Segment));
        for (channel, pending) in &self.pending {
            let mut events = pending - in_memory;
            events.optimize();
            if !events.is_empty() {
                let channel = channel.clone();
                changes.push(Change::Queue { channel, events });
            }
        }
        for (source, positions) in &self.positions {
            changes.extend(positions.iter().map(|(key, position)| Change::Position {
                source: source.clone(),
                key: key.clone(),
                position: Some(position.clone()),
            }));
        }
        changes.extend(self.intents.values().cloned().map(Change::Intent));
        for (sink, notes) in &self.notes {
            changes.extend(notes.iter().map(|(key, value)| Change::Note {
                sink: sink.clone(),
                key: key.clone(),
                value: Some(value.clone()),
            }));
        }
        changes.extend(self.letter_files.values().cloned().map(Change::LetterFile));
        changes.extend(
            self.letters
                .values()
                .cloned()
                .map(Box::new)
                .map(Change::Letter),
        );
        changes
    }

    /// Whether any channel waits for one of these events.
    pub fn awaits(&self, events: &Range<u64>) -> bool {
        self.pending
            .values()
            .any(|pending| first_in(pending, events).is_some())
    }

    /// Forgets the files that hold nothing of use any more, and returns their names.
    pub fn take_spent_files(&mut self) -> Vec<String> {
        let sealed = self.segments.values().rev().skip(1);
        let spent = sealed.filter(|segment| !self.awaits(&segment.events));
        let spent: Vec<_> = spent.map(|segment| segment.id).collect();
        let mut names = Vec::new();
        for id in spent {
            self.segments.remove(&id.sequence);
            names.push(id.name());
        }
        let emptied = self
            .letter_files
            .extract_if(.., |_, file| file.live.is_empty());
        names.extend(emptied.map(|(first, _)| crate::segment::letter_file_name(first)));
        names
    }

    /// The disk that a channel's events keep from being freed. The oldest segment counts only
    /// from the first such event on, so that a budget smaller than a segment still works.
    pub fn disk_held_by(&self, channel: &str) -> u64 {
        let Some(pending) = self.pending.get(channel) else {
            return 0;
        };
        let mut held = 0;
        for Segment { events, bytes, .. } in self.segments.values() {
            held += match first_in(pending, events) {
                None => 0,
                Some(first) if held == 0 => {
                    let share = (events.end - first) as f64 / (events.end - events.start) as f64;
                    (*bytes as f64 * share).ceil() as u64
                }
                Some(_) => *bytes,
            };
        }
        held
    }

    /// How many dead letters there are, and about how many bytes.
    pub fn letter_totals(&self) -> (u64, u64) {
        let files = self.letter_files.values();
        let bytes = files
            .clone()
            .map(|f| f.bytes * f.live.len() / f.count.max(1));
        let count = files.map(|file| file.live.len());
        (
            self.letters.len() as u64 + count.sum::<u64>(),
            self.letter_bytes + bytes.sum::<u64>(),
        )
    }
}
