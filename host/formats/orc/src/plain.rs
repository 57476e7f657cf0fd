//! The plain values of one column that wait to be encoded.
//!
//! Columns lie in one list, each followed by those within it; a column's index is its id in the
//! file. Values arrive already checked against their types.

use std::ops::Range;

use flumewasm_rows::{Type, Value, Values};

#[derive(Default)]
pub(crate) struct PlainColumn {
    /// One for this column, and one for each within it.
    width: usize,
    /// The characters of a `char`, and otherwise none.
    padded_length: usize,
    /// How many values it has, NULLs included.
    count: usize,
    /// For each value up to the last NULL, whether it is present.
    present: Vec<bool>,
    /// Booleans and integers, the bits of floats, and the lengths of text, binary and nested values.
    /// A timestamp is its seconds and nanoseconds, and a decimal its high and low half.
    pub numbers: Vec<i64>,
    /// Text and binary, end to end.
    pub bytes: Vec<u8>,
}

/// Adds a column of type `kind`, and those within it, to `columns`.
pub(crate) fn add_columns(kind: &Type, columns: &mut Vec<PlainColumn>) {
    columns.push(PlainColumn {
        width: kind.column_count(),
        padded_length: match *kind {
            Type::Char(length) => length.into(),
            _ => 0,
        },
        ..PlainColumn::default()
    });
    kind.children()
        .for_each(|child| add_columns(child, columns));
}

/// Adds a row to `columns`, the first of which is the struct of the whole row. Returns about how
/// many bytes that takes.
pub(crate) fn push_row(columns: &mut [PlainColumn], values: Values<'_>) -> usize {
    columns[0].push(Value::Nested(values)) + push_each(&mut columns[1..], values)
}

/// Adds `values` to the sibling columns in turn, starting over after the last.
fn push_each(siblings: &mut [PlainColumn], values: Values<'_>) -> usize {
    let (mut index, mut bytes): (usize, usize) = (0, 0);
    for at in 0..values.len() {
        let end: usize = index + siblings[index].width;
        bytes += siblings[index].push(values.get(at));
        if end > index + 1
            && let Value::Nested(within) = values.get(at)
        {
            bytes += push_each(&mut siblings[index + 1..end], within);
        }
        index = if end == siblings.len() { 0 } else { end };
    }
    bytes
}

/// Like [`push_row`], for a row that follows the `key` of a transactional table.
pub(crate) fn push_keyed_row(
    columns: &mut [PlainColumn],
    key: [i64; 5],
    values: Values<'_>,
) -> usize {
    let (outer, row) = columns.split_at_mut(1 + key.len());
    // The outermost struct needs no number.
    let numbers = [0].into_iter().chain(key);
    let pushed = outer
        .iter_mut()
        .zip(numbers)
        .map(|(column, it)| column.push(Value::BigInt(it)));
    pushed.sum::<usize>() + push_row(row, values)
}

impl PlainColumn {
    /// Returns about how many bytes it has grown by.
    #[inline(always)]
    fn push(&mut self, value: Value<'_>) -> usize {
        let before: usize = self.bytes.len();
        self.count += 1;
        let number: i64 = match value {
            Value::Null => {
                self.present.resize(self.count - 1, true);
                self.present.push(false);
                return 1;
            }
            Value::Boolean(truth) => truth.into(),
            Value::TinyInt(number) => number.into(),
            Value::SmallInt(number) => number.into(),
            Value::Int(number) | Value::Date(number) => number.into(),
            Value::BigInt(number) | Value::Time(number) => number,
            Value::Float(number) => number.to_bits().into(),
            Value::Double(number) => number.to_bits().cast_signed(),
            Value::Decimal(number) => {
                self.numbers.push((number.unscaled >> 64) as i64);
                number.unscaled as i64
            }
            Value::Timestamp(time) | Value::Instant(time) => {
                self.numbers.push(time.seconds);
                time.nanos.into()
            }
            Value::Varchar(text) if self.padded_length > 0 => self.put_padded(text),
            Value::String(text) | Value::Varchar(text) => self.put(text.as_bytes()),
            Value::Binary(bytes) => self.put(bytes),
            Value::Uuid(bytes) => self.put(&bytes),
            Value::Nested(values) => values.len() as i64,
        };
        self.numbers.push(number);
        1 + size_of::<i64>() + self.bytes.len() - before
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> i64 {
        self.bytes.extend_from_slice(bytes);
        bytes.len() as i64
    }

    fn put_padded(&mut self, text: &str) -> i64 {
        let (length, blanks) = (
            self.put(text.as_bytes()),
            self.padded_length - text.chars().count(),
        );
        self.bytes.resize(self.bytes.len() + blanks, b' ');
        length + blanks as i64
    }

    /// For each value, whether it is not NULL.
    pub fn present(&mut self) -> &[bool] {
        self.present.resize(self.count, true);
        &self.present
    }

    /// Where each value of text or binary lies in `bytes`.
    #[inline]
    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end: usize = 0;
        self.numbers.iter().map(move |&length| {
            let start: usize = end;
            end += length as usize;
            start..end
        })
    }

    /// Takes the values. It leaves room for about as many if `more_follow`, and otherwise no memory.
    pub fn take(&mut self, more_follow: bool) -> Self {
        let room = |length: usize| usize::from(more_follow) * (length + length / 8);
        let next = Self {
            count: 0,
            present: Vec::with_capacity(room(self.present.len())),
            numbers: Vec::with_capacity(room(self.numbers.len())),
            bytes: Vec::with_capacity(room(self.bytes.len())),
            ..*self
        };
        std::mem::replace(self, next)
    }

    pub fn memory(&self) -> usize {
        self.present.capacity() + self.numbers.capacity() * size_of::<i64>() + self.bytes.capacity()
    }
}
