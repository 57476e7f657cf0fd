//! The text of one column in the open stripe, for as long as it may be stored by a dictionary.
//!
//! A stripe has one encoding for a column, and its dictionary is sorted. So nothing is encoded until
//! the stripe ends, or the text proves not to repeat. Every choice goes by bytes, so text that does
//! without a dictionary after all takes little more room than it did.

use flumewasm_columns::{Dictionary, bit_width};
use flumewasm_rows::Codec;

use crate::plain::PlainColumn;

/// The dictionary is on trial until it has seen so many values, or holds so many bytes.
const TRIAL_VALUES: usize = 10_000;
const TRIAL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Texts {
    dictionary: Dictionary,
    /// Groups of ids. Each is its count, the bytes that each id takes, and the ids.
    ids: Vec<u8>,
    count: usize,
    /// What the dictionary would hold if no value were repeated.
    bytes: usize,
    has_passed_trial: bool,
}

impl Texts {
    /// Adds a batch of values, and shows `note` those that are new to their stride.
    #[inline]
    pub fn add(&mut self, plain: &PlainColumn, note: impl FnMut(&[u8])) {
        let put = |ids: &[u32]| put_group(ids, &mut self.ids);
        (self.dictionary).intern(&plain.bytes, plain.places(), put, note);
        self.count += plain.numbers.len();
        self.bytes += plain.bytes.len() + 4 * plain.numbers.len();
    }

    pub fn begin_stride(&mut self) {
        self.dictionary.begin_batch();
    }

    /// Whether the trial ends here, and badly. Even a few repeats so early mean many later.
    pub fn fails_trial(&mut self) -> bool {
        let distinct: usize = self.dictionary.mark().bytes;
        if self.has_passed_trial || self.count < TRIAL_VALUES && distinct < TRIAL_BYTES {
            return false;
        }
        self.has_passed_trial = distinct * 20 <= self.bytes * 19;
        !self.has_passed_trial
    }

    /// Whether a stripe that ended now would be the better for a dictionary.
    pub fn pays(&self) -> bool {
        self.dictionary.mark().bytes * 5 < self.bytes * 4
    }

    /// The distinct values, in the order of their ids.
    pub fn distinct(&self) -> Vec<&[u8]> {
        self.dictionary.values().collect()
    }

    pub fn count(&self) -> u64 {
        self.count as u64
    }

    pub fn ids(&self) -> IdReader<'_> {
        IdReader(&self.ids)
    }

    pub fn memory(&self) -> usize {
        self.dictionary.memory() + self.ids.capacity()
    }

    /// About what the ids will take in the file.
    pub fn size(&self) -> usize {
        match self.dictionary.mark().count {
            0 | 1 => 0,
            distinct => self.count * bit_width(distinct as u64 - 1) / 8,
        }
    }

    /// About what the distinct values will take there.
    pub fn dictionary_size(&self, codec: Codec) -> usize {
        codec.guess_size(self.dictionary.mark().bytes)
    }

    pub fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>)) {
        visit(self.dictionary.buffer());
        visit(&mut self.ids);
    }
}

/// Appends a few ids in one width. A varint for each would take a branch that cannot be foreseen.
#[inline]
fn put_group(ids: &[u32], out: &mut Vec<u8>) {
    let count = u8::try_from(ids.len()).expect("a dictionary gives a few ids at a time");
    match ids.iter().fold(0, |bits, id| bits | id) {
        _ if ids.is_empty() => {}
        ..0x100 => {
            out.extend([count, 1]);
            out.extend(ids.iter().map(|&id| id as u8));
        }
        0x100..0x1_0000 => {
            out.extend([count, 2]);
            out.extend(ids.iter().flat_map(|&id| (id as u16).to_le_bytes()));
        }
        _ => {
            out.extend([count, 4]);
            out.extend(ids.iter().flat_map(|id| id.to_le_bytes()));
        }
    }
}

/// Reads the id of each value.
pub(crate) struct IdReader<'a>(&'a [u8]);

impl IdReader<'_> {
    /// Reads until `ids` has `count` of them. They must end where a batch did.
    pub fn read(&mut self, count: usize, ids: &mut Vec<u32>) {
        while ids.len() < count {
            let (length, width) = (usize::from(self.0[0]), usize::from(self.0[1]));
            let group: &[u8];
            (group, self.0) = self.0[2..].split_at(length * width);
            let (twos, fours) = (group.as_chunks().0.iter(), group.as_chunks().0.iter());
            match width {
                1 => ids.extend(group.iter().map(|&id| u32::from(id))),
                2 => ids.extend(twos.map(|&id| u32::from(u16::from_le_bytes(id)))),
                _ => ids.extend(fours.map(|&id| u32::from_le_bytes(id))),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_every_width_are_read_back() {
        let groups: [&[u32]; 5] = [&[0, 255], &[], &[1, 256], &[65_535], &[2, 65_536, u32::MAX]];
        let (mut bytes, mut ids) = (Vec::new(), Vec::new());
        groups.iter().for_each(|ids| put_group(ids, &mut bytes));
        IdReader(&bytes).read(8, &mut ids);
        assert_eq!(ids, groups.concat());
    }
}
