//! The least and the greatest of a column's values, by which readers skip data.
//!
//! A bound that cannot be exact errs outward, so no reader skips a row that it wants.

use std::cmp::{max_by, min_by};

/// No bound of text or binary is longer than this, but for a last character that was raised.
pub const MAX_BYTES: usize = 1024;

/// The least and the greatest of values of one type.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Bounds {
    #[default]
    Empty,
    Whole(i128, i128),
    /// In Java's order: -0.0 is below 0.0, and NaN is above everything.
    Float(f64, f64),
    /// Each is cut one byte past [`MAX_BYTES`], which keeps their order.
    Bytes(Vec<u8>, Vec<u8>),
}

impl Bounds {
    #[inline]
    pub fn add_whole(&mut self, number: i128) {
        match self {
            Self::Whole(least, greatest) => {
                (*least, *greatest) = (number.min(*least), number.max(*greatest));
            }
            _ => *self = Self::Whole(number, number),
        }
    }

    #[inline]
    pub fn add_float(&mut self, number: f64) {
        let number: f64 = if number.is_nan() { f64::NAN } else { number };
        match self {
            Self::Float(least, greatest) => {
                *least = min_by(*least, number, f64::total_cmp);
                *greatest = max_by(*greatest, number, f64::total_cmp);
            }
            _ => *self = Self::Float(number, number),
        }
    }

    /// Like [`add_whole`](Self::add_whole) for each, but in the width of their own type.
    #[inline]
    pub fn add_wholes<T: Copy + Ord + Into<i128>>(&mut self, numbers: impl Iterator<Item = T>) {
        for number in extremes(numbers).into_iter().flatten() {
            self.add_whole(number.into());
        }
    }

    /// Like [`add_float`](Self::add_float) for each, but with no branch on any.
    #[inline]
    pub fn add_floats(&mut self, numbers: impl Iterator<Item = f64>) {
        // This turns bits into a number that is ordered as their float is, and back.
        let flip = |bits: i64| bits ^ ((bits >> 63).cast_unsigned() >> 1).cast_signed();
        let numbers = numbers.map(|it| if it.is_nan() { f64::NAN } else { it });
        let ranks = numbers.map(|it| flip(it.to_bits().cast_signed()));
        for rank in extremes(ranks).into_iter().flatten() {
            self.add_float(f64::from_bits(flip(rank).cast_unsigned()));
        }
    }

    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let bytes: &[u8] = &bytes[..bytes.len().min(MAX_BYTES + 1)];
        match self {
            Self::Bytes(least, _) if bytes < least.as_slice() => bytes.clone_into(least),
            Self::Bytes(_, greatest) if bytes > greatest.as_slice() => bytes.clone_into(greatest),
            Self::Bytes(..) => {}
            _ => *self = Self::Bytes(bytes.into(), bytes.into()),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match other {
            Self::Empty => {}
            &Self::Whole(least, greatest) => {
                self.add_whole(least);
                self.add_whole(greatest);
            }
            &Self::Float(least, greatest) => {
                self.add_float(least);
                self.add_float(greatest);
            }
            Self::Bytes(least, greatest) => {
                self.add_bytes(least);
                self.add_bytes(greatest);
            }
        }
    }

    /// The memory that they take outside this value.
    pub fn memory(&self) -> usize {
        match self {
            Self::Bytes(least, greatest) => least.capacity() + greatest.capacity(),
            _ => 0,
        }
    }
}

#[inline]
fn extremes<T: Copy + Ord>(values: impl Iterator<Item = T>) -> Option<[T; 2]> {
    let pairs = values.map(|value| [value; 2]);
    pairs.reduce(|[least, greatest], [value, _]| [least.min(value), greatest.max(value)])
}

/// The whole characters among the first `limit` bytes of `text`.
pub fn text_below(text: &[u8], limit: usize) -> &str {
    let whole_characters = text[..text.len().min(limit)].utf8_chunks().next();
    whole_characters.map_or("", |chunk| chunk.valid())
}

/// `text`, or if it is longer than `limit` bytes, text about that long which is above it.
pub fn text_above(text: &[u8], limit: usize) -> Option<String> {
    let start: &str = text_below(text, limit);
    if text.len() <= limit {
        return Some(start.into());
    }
    start.char_indices().rev().find_map(|(at, character)| {
        let next: char = (character..=char::MAX).nth(1)?;
        Some(format!("{}{next}", &start[..at]))
    })
}

/// `bytes`, or if there are more than `limit`, at most that many which are above them.
pub fn bytes_above(bytes: &[u8], limit: usize) -> Option<Vec<u8>> {
    if bytes.len() <= limit {
        return Some(bytes.into());
    }
    let last: usize = bytes[..limit].iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&bytes[..last], &[bytes[last] + 1]].concat())
}
