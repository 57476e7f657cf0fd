//! The files that are being written, and which of them is due or must make room.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use crate::Encoder;
use crate::numbers::{EventNumbers, NumberSpill};

/// Files that fall due this close together are sealed together.
const DUE_STEP: Duration = Duration::from_millis(20);

/// When a file ends, and how much all of a sink's files may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// One file's [size](Encoder::size), or zero for no limit.
    pub bytes: u64,
    /// The number of one file's events, or zero for no limit.
    pub events: u64,
    /// The time since a file's first event.
    pub age: Duration,
    /// The time since a file's last event.
    pub idle: Option<Duration>,
    pub open_files: usize,
    /// A sink never holds more than its share of the process's descriptors, whatever this says.
    pub descriptors: usize,
    pub directories: usize,
    /// The bytes of all buffers together.
    pub memory: usize,
}

pub(crate) struct OpenFile<E: Encoder> {
    pub(crate) buffer: E::Buffer,
    pub(crate) staged: E::Output,
    pub(crate) table: Box<str>,
    pub(crate) numbers: EventNumbers,
    pub(crate) events: u64,
    body_bytes: u64,
    /// Whether it was begun in the batch that is being written.
    pub(crate) is_new: bool,
    begun: Instant,
    written: Instant,
    /// The higher it is, the more recently the file was written.
    pub(crate) recency: u64,
}

impl<E: Encoder> OpenFile<E> {
    #[inline]
    pub(crate) fn is_full(&self, limits: &Limits) -> bool {
        let has_reached = |amount: u64, limit: u64| limit > 0 && amount >= limit;
        let bytes = E::size(&self.buffer).unwrap_or(self.body_bytes);
        has_reached(self.events, limits.events) || has_reached(bytes, limits.bytes)
    }

    pub(crate) fn due(&self, limits: &Limits) -> Instant {
        let aged = self.begun + limits.age;
        (limits.idle).map_or(aged, |idle| aged.min(self.written + idle))
    }

    fn memory(&self) -> usize {
        E::memory(&self.buffer) + self.numbers.memory()
    }
}

/// A file is addressed by its *slot*. Removing a file moves the last one into its slot, so lists
/// of slots are in descending order.
pub(crate) struct OpenFiles<E: Encoder> {
    pub(crate) by_key: IndexMap<Box<str>, OpenFile<E>, foldhash::fast::RandomState>,
    /// The slot that was last found. Most events go where the one before went.
    latest: usize,
    writes: u64,
    /// No file is due before this.
    pub(crate) due: Option<Instant>,
    pub(crate) number_spill: NumberSpill,
}

impl<E: Encoder> OpenFiles<E> {
    pub(crate) fn new(number_spill: NumberSpill) -> Self {
        Self {
            by_key: IndexMap::default(),
            latest: 0,
            writes: 0,
            due: None,
            number_spill,
        }
    }

    #[inline]
    pub(crate) fn find(&mut self, key: &str) -> Option<usize> {
        let latest = self.by_key.get_index(self.latest);
        if latest.is_none_or(|(latest, _)| **latest != *key) {
            self.latest = self.by_key.get_index_of(key)?;
        }
        Some(self.latest)
    }

    pub(crate) fn insert(
        &mut self,
        key: Box<str>,
        table: &str,
        buffer: E::Buffer,
        staged: E::Output,
        limits: &Limits,
    ) -> usize {
        let now = Instant::now();
        let file = OpenFile {
            buffer,
            staged,
            table: table.into(),
            numbers: EventNumbers::default(),
            events: 0,
            body_bytes: 0,
            is_new: true,
            begun: now,
            written: now,
            recency: 0,
        };
        self.due = self.due.into_iter().chain([file.due(limits)]).min();
        self.latest = self.by_key.insert_full(key, file).0;
        self.latest
    }

    /// Records that a file holds an event.
    #[inline]
    pub(crate) fn hold(&mut self, slot: usize, number: u64, body_bytes: usize, now: Instant) {
        let file = &mut self.by_key[slot];
        self.writes += 1;
        file.numbers.push(number, &mut self.number_spill);
        file.events += 1;
        file.body_bytes += body_bytes as u64;
        (file.written, file.recency) = (now, self.writes);
    }

    pub(crate) fn remove(&mut self, slot: usize) -> (Box<str>, OpenFile<E>) {
        self.by_key.swap_remove_index(slot).expect("an open file")
    }

    pub(crate) fn slots(&self, is_chosen: impl Fn(&OpenFile<E>) -> bool) -> Vec<usize> {
        let slots = (0..self.by_key.len()).rev();
        slots
            .filter(|&slot| is_chosen(&self.by_key[slot]))
            .collect()
    }

    pub(crate) fn reschedule(&mut self, limits: &Limits) {
        let earliest = self.by_key.values().map(|file| file.due(limits)).min();
        self.due = earliest.map(|due| due.max(Instant::now() + DUE_STEP));
    }

    /// If `more` files would be too many, the sixteenth that were written least recently.
    pub(crate) fn to_evict(&self, more: usize, limits: &Limits) -> Vec<usize> {
        let files = self.by_key.values();
        let descriptors: usize = files.clone().map(|it| E::descriptors(&it.buffer)).sum();
        let count = files.len();
        let fits = count + more <= limits.open_files && descriptors + more <= limits.descriptors;
        if fits || count == 0 {
            return Vec::new();
        }
        let mut recencies: Vec<u64> = files.map(|file| file.recency).collect();
        let (_, &mut last, _) = recencies.select_nth_unstable(count / 16);
        self.slots(|file| file.recency <= last)
    }

    /// If the buffers are over their budget, the largest, so that a quarter of it comes free.
    pub(crate) fn to_release(&self, limits: &Limits) -> Vec<usize> {
        let sizes = self.by_key.values().map(OpenFile::memory);
        let mut held: usize = sizes.clone().sum();
        let mut slots = Vec::new();
        if held > limits.memory {
            let mut sizes: Vec<_> = sizes.enumerate().collect();
            sizes.sort_unstable_by_key(|&(_, size)| size);
            while held > limits.memory / 4 * 3
                && let Some((slot, size)) = sizes.pop()
            {
                held -= size;
                slots.push(slot);
            }
            slots.sort_unstable_by_key(|&slot| Reverse(slot));
        }
        slots
    }
}
