//! A row of values that keeps its memory from one use to the next.

use std::fmt;
use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::Type;

/// The microseconds in a day.
pub(crate) const DAY_MICROS: i64 = 86_400_000_000;

/// All that 128 bits hold.
pub(crate) static POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut at) = ([1; 39], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

/// One value, borrowed from its row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    TinyInt(i8),
    SmallInt(i16),
    Int(i32),
    BigInt(i64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    String(&'a str),
    /// A `varchar`, or a `char` without its padding.
    Varchar(&'a str),
    /// A `binary` or a `fixed`.
    Binary(&'a [u8]),
    /// Days since 1970-01-01.
    Date(i32),
    Timestamp(Timestamp),
    /// A `timestamp with local time zone`, as a clock in UTC shows it.
    Instant(Timestamp),
    /// Microseconds since midnight.
    Time(i64),
    Uuid([u8; 16]),
    /// An array's elements, a struct's fields, or a map's keys and values in turn.
    Nested(Values<'a>),
}

/// The number `unscaled` ÷ 10 to the power of `scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

/// A reading of a calendar and a clock, in no time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    /// Seconds since 1970-01-01 00:00:00, rounded down.
    pub seconds: i64,
    /// Nanoseconds past that second.
    pub nanos: u32,
}

/// A sequence of values within a row.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    row: &'a Row,
    cells: &'a [Cell],
}

/// The values of one row, built like a stack: push values, and [`nest`](Self::nest) the last
/// few to make an array, a map or a struct of them.
#[derive(Clone, Default)]
pub struct Row {
    top: Vec<Cell>,
    nested: Vec<Cell>,
    text: String,
    binary: Vec<u8>,
}

/// A value with whatever it would borrow replaced by a range in the row. It is half as large.
#[derive(Clone)]
enum Cell {
    Null,
    Boolean(bool),
    TinyInt(i8),
    SmallInt(i16),
    Int(i32),
    BigInt(i64),
    Float(f32),
    Double(f64),
    Decimal { high: i64, low: u64, scale: u8 },
    String(Range<usize>),
    Varchar(Range<usize>),
    Binary(Range<usize>),
    Date(i32),
    Timestamp(Timestamp),
    Instant(Timestamp),
    Time(i64),
    Uuid([u8; 16]),
    Nested(Range<usize>),
}

impl Row {
    /// The row's columns.
    #[inline]
    pub fn values(&self) -> Values<'_> {
        Values {
            row: self,
            cells: &self.top,
        }
    }

    /// The value at a path from [`Schema::find`](crate::Schema::find). Within a NULL it is NULL.
    #[inline]
    pub fn at(&self, path: &[usize]) -> Value<'_> {
        let row = Value::Nested(self.values());
        path.iter().fold(row, |value, &index| match value {
            Value::Nested(values) => values.get(index),
            _ => Value::Null,
        })
    }

    /// About how many bytes its values take in a file, before they are encoded.
    #[inline]
    pub fn size(&self) -> usize {
        let mut size: usize = 0;
        for cells in [&self.top, &self.nested] {
            for cell in cells {
                size += match cell {
                    Cell::Null => 1,
                    Cell::String(range) | Cell::Varchar(range) | Cell::Binary(range) => {
                        8 + range.end - range.start
                    }
                    _ => 8,
                };
            }
        }
        size
    }

    /// The memory that it keeps.
    pub(crate) fn memory(&self) -> usize {
        let cells: usize = self.top.capacity() + self.nested.capacity();
        cells * size_of::<Cell>() + self.text.capacity() + self.binary.capacity()
    }

    /// The part of that which its values take.
    pub(crate) fn memory_in_use(&self) -> usize {
        (self.top.len() + self.nested.len()) * size_of::<Cell>()
            + self.text.len()
            + self.binary.len()
    }

    /// Empties the row and keeps its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.top.clear();
        self.nested.clear();
        self.text.clear();
        self.binary.clear();
    }

    /// Makes the row `length` NULLs, and gives it a copy of the `text` that its strings are parts
    /// of. One copy of a body takes less time than one of each of its strings.
    #[inline]
    pub(crate) fn begin_with_text(&mut self, length: usize, text: &str) {
        self.clear();
        self.resize(length);
        self.text.push_str(text);
    }

    /// Puts a part of the text that the row [began with](Self::begin_with_text) at `index`.
    #[inline(always)]
    pub(crate) fn set_string(&mut self, index: usize, part: Range<usize>) {
        self.top[index] = Cell::String(part);
    }

    /// Puts a copy of `value` in place of the one at `index`.
    #[inline(always)]
    pub(crate) fn set(&mut self, index: usize, value: Value<'_>) {
        self.top[index] = self.cell(value);
    }

    /// Adds a copy of `value` at the end.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        let cell: Cell = self.cell(value);
        self.top.push(cell);
    }

    /// Stores what `value` borrows.
    #[inline(always)]
    fn cell(&mut self, value: Value<'_>) -> Cell {
        match value {
            Value::Null => Cell::Null,
            Value::Boolean(value) => Cell::Boolean(value),
            Value::TinyInt(value) => Cell::TinyInt(value),
            Value::SmallInt(value) => Cell::SmallInt(value),
            Value::Int(value) => Cell::Int(value),
            Value::BigInt(value) => Cell::BigInt(value),
            Value::Float(value) => Cell::Float(value),
            Value::Double(value) => Cell::Double(value),
            Value::Decimal(Decimal { unscaled, scale }) => Cell::Decimal {
                high: (unscaled >> 64) as i64,
                low: unscaled as u64,
                scale,
            },
            Value::Date(value) => Cell::Date(value),
            Value::Timestamp(value) => Cell::Timestamp(value),
            Value::Instant(value) => Cell::Instant(value),
            Value::Time(value) => Cell::Time(value),
            Value::Uuid(value) => Cell::Uuid(value),
            Value::String(text) => Cell::String(self.store(text)),
            Value::Varchar(text) => Cell::Varchar(self.store(text)),
            Value::Binary(bytes) => {
                self.binary.extend_from_slice(bytes);
                Cell::Binary(self.binary.len() - bytes.len()..self.binary.len())
            }
            Value::Nested(values) => Cell::Nested(self.store_nested(values)),
        }
    }

    #[inline(never)]
    fn store_nested(&mut self, values: Values<'_>) -> Range<usize> {
        let start: usize = self.top.len();
        values.iter().for_each(|value| self.push(value));
        self.move_to_nested(start)
    }

    /// Cuts the row to `length` values, or fills it up with NULLs.
    #[inline]
    pub fn resize(&mut self, length: usize) {
        self.top.resize_with(length, || Cell::Null);
    }

    /// Takes the last value off and puts it in place of the one at `index`.
    #[inline]
    pub fn move_last_to(&mut self, index: usize) {
        self.top.swap_remove(index);
    }

    /// Replaces the values from `start` on with one [`Value::Nested`] that holds them.
    pub fn nest(&mut self, start: usize) {
        let within: Range<usize> = self.move_to_nested(start);
        self.top.push(Cell::Nested(within));
    }

    fn move_to_nested(&mut self, start: usize) -> Range<usize> {
        let first: usize = self.nested.len();
        self.nested.extend(self.top.drain(start..));
        first..self.nested.len()
    }

    #[inline]
    fn store(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    #[inline(always)]
    fn value(&self, cell: &Cell) -> Value<'_> {
        match cell {
            Cell::Null => Value::Null,
            &Cell::Boolean(value) => Value::Boolean(value),
            &Cell::TinyInt(value) => Value::TinyInt(value),
            &Cell::SmallInt(value) => Value::SmallInt(value),
            &Cell::Int(value) => Value::Int(value),
            &Cell::BigInt(value) => Value::BigInt(value),
            &Cell::Float(value) => Value::Float(value),
            &Cell::Double(value) => Value::Double(value),
            &Cell::Date(value) => Value::Date(value),
            &Cell::Timestamp(value) => Value::Timestamp(value),
            &Cell::Instant(value) => Value::Instant(value),
            &Cell::Time(value) => Value::Time(value),
            &Cell::Uuid(value) => Value::Uuid(value),
            &Cell::Decimal { high, low, scale } => Value::Decimal(Decimal {
                unscaled: i128::from(high) << 64 | i128::from(low),
                scale,
            }),
            Cell::String(range) => Value::String(&self.text[range.clone()]),
            Cell::Varchar(range) => Value::Varchar(&self.text[range.clone()]),
            Cell::Binary(range) => Value::Binary(&self.binary[range.clone()]),
            Cell::Nested(range) => Value::Nested(Values {
                row: self,
                cells: &self.nested[range.clone()],
            }),
        }
    }
}

impl<'a> Values<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.cells.is_empty()
    }

    /// The value at `index`, or NULL past the end.
    #[inline(always)]
    pub fn get(self, index: usize) -> Value<'a> {
        self.row.value(self.cells.get(index).unwrap_or(&Cell::Null))
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        Iter {
            row: self.row,
            cells: self.cells.iter(),
        }
    }

    /// Whether the value at `index` is of `kind`, and that type has no values out of range.
    #[inline(always)]
    pub(crate) fn is_plainly(self, index: usize, kind: &Type) -> bool {
        // Each match becomes a look at a table, where one on both would be a jump.
        let of_cell: u8 = match self.cells.get(index) {
            Some(Cell::Boolean(_)) => 1,
            Some(Cell::Int(_)) => 2,
            Some(Cell::BigInt(_)) => 3,
            Some(Cell::Float(_)) => 4,
            Some(Cell::Double(_)) => 5,
            Some(Cell::String(_)) => 6,
            _ => 0,
        };
        let of_kind: u8 = match kind {
            Type::Boolean => 1,
            Type::Int => 2,
            Type::BigInt => 3,
            Type::Float => 4,
            Type::Double => 5,
            Type::String => 6,
            _ => u8::MAX,
        };
        of_cell == of_kind
    }
}

/// Unlike a `map`, it is always inlined, so that a value need never be laid out in memory.
#[derive(Clone)]
struct Iter<'a> {
    row: &'a Row,
    cells: std::slice::Iter<'a, Cell>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        Some(self.row.value(self.cells.next()?))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.cells.size_hint()
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl<'a> FromIterator<Value<'a>> for Row {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut row = Self::default();
        values.into_iter().for_each(|value| row.push(value));
        row
    }
}

impl PartialEq for Values<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values().fmt(f)
    }
}

impl Decimal {
    /// Whether the number has at most `precision` digits.
    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        let limit: Option<&u128> = POWERS_OF_TEN.get(usize::from(precision));
        limit.is_none_or(|&limit| self.unscaled.unsigned_abs() < limit)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign: &str = if self.unscaled < 0 { "-" } else { "" };
        let digits: u128 = self.unscaled.unsigned_abs();
        let one: u128 = 10u128.saturating_pow(self.scale.into());
        match usize::from(self.scale) {
            0 => write!(f, "{sign}{digits}"),
            scale => write!(f, "{sign}{}.{:0scale$}", digits / one, digits % one),
        }
    }
}

impl Timestamp {
    /// 0000-01-01 00:00:00, the earliest that Hive reads.
    pub const MIN: Self = Self {
        seconds: -62_167_219_200,
        nanos: 0,
    };
    /// The end of the year 9999, the latest that Hive reads.
    pub const MAX: Self = Self {
        seconds: 253_402_300_799,
        nanos: 999_999_999,
    };

    /// Microseconds since 1970, rounded down, as Iceberg stores them.
    #[inline]
    pub fn micros(self) -> i64 {
        self.seconds * 1_000_000 + i64::from(self.nanos / 1000)
    }

    pub fn civil(self) -> DateTime {
        let nanos = SignedDuration::from_nanos(self.nanos.into());
        let since = SignedDuration::from_secs(self.seconds).saturating_add(nanos);
        DateTime::constant(1970, 1, 1, 0, 0, 0, 0).saturating_add(since)
    }
}
