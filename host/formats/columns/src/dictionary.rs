//! The distinct values of a column, numbered in the order of their coming.
//!
//! The values lie in one buffer, which is all that must be kept: the table that finds them is built
//! again when it is missed. Its hash is seeded at random, so events cannot be made to collide.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Values are looked up this many at a time.
const GROUP: usize = 32;

/// A dictionary no larger than this stays in the processor's cache.
const CACHED_BYTES: usize = 32 << 10;

/// A value of up to so many bytes is its own key, and is found without a look at the buffer.
const SHORT_BYTES: usize = 8;

/// Appends `value` behind four bytes of length, as in Parquet's plain encoding.
#[inline]
pub fn put_prefixed(out: &mut Vec<u8>, value: &[u8]) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}

/// Where the values lie that [`put_prefixed`] has appended.
#[inline]
pub fn prefixed(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end: usize = 0;
    std::iter::from_fn(move || {
        let (length, start) = (bytes.get(end..)?.first_chunk()?, end + 4);
        end = start + u32::from_le_bytes(*length) as usize;
        Some(start..end)
    })
}

#[derive(Default)]
pub struct Dictionary {
    values: Vec<u8>,
    count: usize,
    table: HashTable<Slot>,
    hasher: RandomState,
    /// Counted from one, since a slot that is built again has zero.
    batch: u16,
}

struct Slot {
    /// A short value itself, or a long one's start and length in the buffer.
    key: u64,
    id: u32,
    /// That of a short value. Every long one has [`LONG`].
    length: u16,
    /// The last batch that had this value.
    batch: u16,
}

const LONG: u16 = u16::MAX;

/// A value that is being looked up.
#[derive(Clone, Copy, Default)]
struct Sought<'a> {
    value: &'a [u8],
    /// Its bytes as a number, if it is short.
    word: u64,
    hash: u64,
}

/// The extent of a dictionary at some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub count: usize,
    /// Of the values and their lengths.
    pub bytes: usize,
}

impl Slot {
    #[inline]
    fn long_place(&self) -> Range<usize> {
        let start = (self.key >> 32) as usize;
        start..start + self.key as u32 as usize
    }
}

impl<'a> Sought<'a> {
    #[inline(always)]
    fn new(hasher: &RandomState, bytes: &'a [u8], place: Range<usize>) -> Self {
        let (start, value): (usize, &[u8]) = (place.start, &bytes[place]);
        if value.len() > SHORT_BYTES {
            let (word, hash) = (0, hash_long(hasher, value));
            return Self { value, word, hash };
        }
        // Reading on past its end needs no branch on its length.
        let word: u64 = match bytes[start..].first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => (value.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let word: u64 = word & !u64::MAX.unbounded_shl(8 * value.len() as u32);
        let hash: u64 = hasher.hash_one(word);
        Self { value, word, hash }
    }
}

#[inline]
fn hash_long(hasher: &RandomState, value: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(value);
    hasher.finish()
}

impl Dictionary {
    /// Finds or adds the value at each of `places` in `bytes`, and shows `put` their ids. `note` sees
    /// each value once in a batch, for its statistics. The caller keeps it far below 4 GiB.
    #[inline]
    pub fn intern(
        &mut self,
        bytes: &[u8],
        mut places: impl Iterator<Item = Range<usize>>,
        mut put: impl FnMut(&[u32]),
        mut note: impl FnMut(&[u8]),
    ) {
        self.batch = self.batch.max(1);
        if self.table.len() < self.count {
            self.rebuild_table();
        }
        let mut group = [Sought::default(); GROUP];
        let (mut ids, mut firsts): ([u32; GROUP], [&[u8]; GROUP]) = ([0; GROUP], [&[]; GROUP]);
        loop {
            let (mut count, mut new): (usize, usize) = (0, 0);
            for (sought, place) in group.iter_mut().zip(&mut places) {
                *sought = Sought::new(&self.hasher, bytes, place);
                count += 1;
            }
            if self.values.len() > CACHED_BYTES {
                self.fetch(&group[..count]);
            }
            // Which values are new to the batch cannot be foreseen, so there is no branch on that.
            for (sought, id) in group[..count].iter().zip(&mut ids) {
                let is_new: bool;
                (*id, is_new) = self.intern_one(sought);
                firsts[new] = sought.value;
                new += usize::from(is_new);
            }
            put(&ids[..count]);
            firsts[..new].iter().for_each(|value| note(value));
            if count < GROUP {
                return;
            }
        }
    }

    /// Brings what these values will be compared with into the processor's cache. It can wait for
    /// many such loads at once, but not while it compares, since it must then guess at each outcome.
    fn fetch(&self, group: &[Sought<'_>]) {
        // Each loop is short, so that many of its loads are under way together.
        let mut slots: [Option<&Slot>; GROUP] = [None; GROUP];
        for (slot, sought) in slots.iter_mut().zip(group) {
            *slot = self.table.find(sought.hash, |_| true);
        }
        let keys: [u64; GROUP] = slots.map(|slot| slot.map_or(0, |it| it.key));
        let mut sum: u8 = 0;
        for (key, sought) in keys.iter().zip(group) {
            if sought.value.len() > SHORT_BYTES {
                let start = (key >> 32) as usize;
                let byte = |at: usize| self.values.get(at).copied().unwrap_or(0);
                sum ^= byte(start) ^ byte(start + sought.value.len() - 1);
            }
        }
        std::hint::black_box((sum, keys));
    }

    /// The value's id, and whether it is new to the batch.
    #[inline(always)]
    fn intern_one(&mut self, sought: &Sought<'_>) -> (u32, bool) {
        let &Sought { value, word, hash } = sought;
        let found: Option<&mut Slot> = if value.len() <= SHORT_BYTES {
            let is_it = |slot: &Slot| (slot.key, slot.length) == (word, value.len() as u16);
            self.table.find_mut(hash, is_it)
        } else {
            let is_it = |it: &Slot| it.length == LONG && self.values[it.long_place()] == *value;
            self.table.find_mut(hash, is_it)
        };
        match found {
            Some(slot) => (
                slot.id,
                std::mem::replace(&mut slot.batch, self.batch) != self.batch,
            ),
            None => (self.add(value), true),
        }
    }

    #[inline(never)]
    fn add(&mut self, value: &[u8]) -> u32 {
        put_prefixed(&mut self.values, value);
        self.count += 1;
        self.index(
            self.values.len() - value.len()..self.values.len(),
            self.batch,
        )
    }

    /// Gives the next id to the value at `place`.
    fn index(&mut self, place: Range<usize>, batch: u16) -> u32 {
        let id = self.table.len() as u32;
        let sought = Sought::new(&self.hasher, &self.values, place.clone());
        let (key, length): (u64, u16) = match place.len() {
            short @ ..=SHORT_BYTES => (sought.word, short as u16),
            long => ((place.start as u64) << 32 | long as u64, LONG),
        };
        let hash = |slot: &Slot| match slot.length {
            LONG => hash_long(&self.hasher, &self.values[slot.long_place()]),
            _ => self.hasher.hash_one(slot.key),
        };
        let slot = Slot {
            key,
            id,
            length,
            batch,
        };
        self.table.insert_unique(sought.hash, slot, hash);
        id
    }

    #[cold]
    fn rebuild_table(&mut self) {
        self.table = HashTable::with_capacity(self.count);
        for place in Vec::from_iter(prefixed(&self.values)) {
            self.index(place, 0);
        }
    }

    /// From here on, every value is new to the batch until it has come again.
    pub fn begin_batch(&mut self) {
        if self.batch == u16::MAX {
            self.table.iter_mut().for_each(|slot| slot.batch = 0);
            self.batch = 0;
        }
        self.batch += 1;
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark {
            count: self.count,
            bytes: self.values.len(),
        }
    }

    /// Forgets the values that came after `mark`, and frees what is not needed to list the others.
    pub fn truncate(&mut self, mark: Mark) {
        self.values.truncate(mark.bytes);
        self.values.shrink_to_fit();
        (self.count, self.table) = (mark.count, HashTable::new());
    }

    /// In the order of their ids.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        prefixed(&self.values).map(|place| &self.values[place])
    }

    pub fn memory(&self) -> usize {
        self.values.capacity() + self.table.allocation_size()
    }

    /// Frees the table, and gives the buffer. It may be taken away, but must be put back before use.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.table = HashTable::new();
        &mut self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ids of `values`, and those that are new to the batch.
    fn intern(dictionary: &mut Dictionary, values: &[&str]) -> (Vec<u32>, Vec<String>) {
        let (mut bytes, mut ids, mut noted) = (Vec::new(), Vec::new(), Vec::new());
        (values.iter()).for_each(|value| put_prefixed(&mut bytes, value.as_bytes()));
        let note = |value: &[u8]| noted.push(str::from_utf8(value).unwrap().to_owned());
        dictionary.intern(&bytes, prefixed(&bytes), |it| ids.extend(it), note);
        (ids, noted)
    }

    #[test]
    fn values_keep_their_ids_and_are_noted_once_in_each_batch() {
        let mut dictionary = Dictionary::default();
        let (ids, noted) = intern(&mut dictionary, &["a", "", "a"]);
        assert!(ids == [0, 1, 0] && noted == ["a", ""]);
        let mark: Mark = dictionary.mark();
        dictionary.begin_batch();
        let (ids, noted) = intern(&mut dictionary, &["", "b", ""]);
        assert!(ids == [1, 2, 1] && noted == ["", "b"]);
        dictionary.truncate(mark);
        let (ids, noted) = intern(&mut dictionary, &["c", "a"]);
        assert!(ids == [2, 0] && noted == ["c", "a"]);
        assert!(dictionary.values().eq([&b"a"[..], b"", b"c"]));
        for batches in [u16::MAX - 1, u16::MAX] {
            (0..=batches).for_each(|_| dictionary.begin_batch());
            assert_eq!(intern(&mut dictionary, &["a"]).1, ["a"]);
        }
    }

    #[test]
    fn values_that_differ_only_in_length_or_in_their_last_byte_are_told_apart() {
        let spell = |n: usize| "\0".repeat(n / 2) + ["", "x"][n % 2];
        let values = Vec::from_iter((0..50).map(spell));
        let values = Vec::from_iter(values.iter().map(String::as_str));
        let mut dictionary = Dictionary::default();
        assert_eq!(intern(&mut dictionary, &values).0, Vec::from_iter(0..50));
        dictionary.buffer();
        for (id, value) in (0..).zip(values) {
            assert_eq!(intern(&mut dictionary, &[value]).0, [id]);
        }
    }
}
