//! What a page, a chunk or a file says about one column's values.

use flumewasm_columns::prefixed;
use flumewasm_rows::Type;
use flumewasm_rows::bounds::{self, Bounds};
use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::page::PlainPage;

/// Longer text and binary are cut to bounds of about this size.
const BOUND_BYTES: usize = 64;

/// How the plain values of a column compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// As signed numbers of this many bytes, the lowest first.
    LittleEndian(usize),
    BigEndian(usize),
    Float,
    Double,
    Text,
    Binary,
    Fixed,
    /// Iceberg's Java reader orders these as signed and Parquet as unsigned, so they have bounds only
    /// if all are the same.
    Uuid,
    /// `INT96` has no order.
    None,
}

/// The bounds of some values, in their plain encoding.
pub(crate) struct PlainBounds {
    pub lower: Vec<u8>,
    pub upper: Vec<u8>,
    is_lower_exact: bool,
    is_upper_exact: bool,
}

impl Order {
    pub fn of(column: &ColumnDescriptor, kind: &Type) -> Self {
        match (column.physical_type(), kind) {
            (Physical::BOOLEAN, _) => Self::LittleEndian(1),
            (Physical::INT32, _) => Self::LittleEndian(4),
            (Physical::INT64, _) => Self::LittleEndian(8),
            (Physical::INT96, _) => Self::None,
            (Physical::FLOAT, _) => Self::Float,
            (Physical::DOUBLE, _) => Self::Double,
            (Physical::BYTE_ARRAY, Type::Binary) => Self::Binary,
            (Physical::BYTE_ARRAY, _) => Self::Text,
            (_, Type::Decimal { .. }) => Self::BigEndian(column.type_length() as usize),
            (_, Type::Uuid) => Self::Uuid,
            (Physical::FIXED_LEN_BYTE_ARRAY, _) => Self::Fixed,
        }
    }

    /// The bounds of a page's values but for any NaNs, and how many of those it has.
    pub fn measure(self, page: &PlainPage) -> (Bounds, u64) {
        let (mut bounds, values): (Bounds, &[u8]) = (Bounds::Empty, &page.values);
        let (fours, eights) = (values.as_chunks().0.iter(), values.as_chunks().0.iter());
        let mut nans: u64 = 0;
        let mut is_number = |it: &f64| {
            nans += u64::from(it.is_nan());
            !it.is_nan()
        };
        match (self, page.width) {
            (Self::None, _) => {}
            (Self::LittleEndian(4), _) => {
                bounds.add_wholes(fours.map(|&it| i32::from_le_bytes(it)))
            }
            (Self::LittleEndian(8), _) => {
                bounds.add_wholes(eights.map(|&it| i64::from_le_bytes(it)))
            }
            (Self::LittleEndian(_), _) => bounds.add_wholes(values.iter().copied()),
            (Self::BigEndian(width), _) => bounds.add_wholes(values.chunks(width).map(|value| {
                let sign = i128::from(value[0].cast_signed() >> 7);
                let append = |number: i128, &byte: &u8| number << 8 | i128::from(byte);
                value.iter().fold(sign, append)
            })),
            (Self::Float, _) => {
                let numbers = fours.map(|&it| f32::from_le_bytes(it).into());
                bounds.add_floats(numbers.filter(&mut is_number));
            }
            (Self::Double, _) => {
                let numbers = eights.map(|&it| f64::from_le_bytes(it));
                bounds.add_floats(numbers.filter(&mut is_number));
            }
            (_, Some(width)) => values.chunks(width).for_each(|it| bounds.add_bytes(it)),
            (_, None) => prefixed(values).for_each(|place| bounds.add_bytes(&values[place])),
        }
        (bounds, nans)
    }

    /// `None` if there are no bounds, or none that are short enough.
    pub fn plain(self, bounds: &Bounds) -> Option<PlainBounds> {
        let (lower, upper): (Vec<u8>, Vec<u8>) = match (self, bounds) {
            (Self::LittleEndian(width), &Bounds::Whole(least, greatest)) => [least, greatest]
                .map(|it| it.to_le_bytes()[..width].into())
                .into(),
            (Self::BigEndian(width), &Bounds::Whole(least, greatest)) => [least, greatest]
                .map(|it| it.to_be_bytes()[16 - width..].into())
                .into(),
            (_, &Bounds::Float(least, greatest)) => {
                // Readers differ on the order of the two zeros, so either bound takes in both.
                let least: f64 = if least == 0.0 { -0.0 } else { least };
                let plain = |number: f64| match self {
                    Self::Float => (number as f32).to_le_bytes().into(),
                    _ => number.to_le_bytes().into(),
                };
                (plain(least), plain(greatest + 0.0))
            }
            (Self::Text, Bounds::Bytes(least, greatest)) => (
                bounds::text_below(least, BOUND_BYTES).into(),
                bounds::text_above(greatest, BOUND_BYTES)?.into(),
            ),
            (Self::Binary, Bounds::Bytes(least, greatest)) => (
                least[..least.len().min(BOUND_BYTES)].into(),
                bounds::bytes_above(greatest, BOUND_BYTES)?,
            ),
            (Self::Fixed, Bounds::Bytes(least, greatest)) if least.len() <= BOUND_BYTES => {
                (least.clone(), greatest.clone())
            }
            (Self::Uuid, Bounds::Bytes(least, greatest)) if least == greatest => {
                (least.clone(), greatest.clone())
            }
            _ => return None,
        };
        let (is_lower_exact, is_upper_exact) = match bounds {
            Bounds::Bytes(least, greatest) => (lower == *least, upper == *greatest),
            _ => (true, true),
        };
        Some(PlainBounds {
            lower,
            upper,
            is_lower_exact,
            is_upper_exact,
        })
    }
}

#[inline]
fn array<const N: usize>(value: &[u8]) -> [u8; N] {
    value.try_into().expect("a value has its column's width")
}

/// What is known of a column's values.
#[derive(Default)]
pub(crate) struct Tally {
    /// NULLs and NaNs included.
    pub values: u64,
    pub nulls: u64,
    pub nans: u64,
    pub bounds: Bounds,
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.nulls += other.nulls;
        self.nans += other.nans;
        self.bounds.merge(&other.bounds);
    }

    pub fn is_all_null(&self) -> bool {
        self.nulls == self.values
    }

    /// The statistics of a chunk of `column`, unless they would mislead.
    ///
    /// Parquet's bounds leave NaN out, while Hive and Spark rank it above every number, so they
    /// would skip rows that match. Nor can such a chunk keep its count of NULLs, since Hive 2 fails
    /// on a count that has no bounds.
    pub fn describe(&self, column: &ColumnDescriptor, order: Order) -> Option<Statistics> {
        let bounds: Option<PlainBounds> = order.plain(&self.bounds);
        if self.nans > 0 || bounds.is_none() && self.bounds != Bounds::Empty {
            return None;
        }
        let chunk = ChunkStatistics {
            bounds,
            nulls: self.nulls,
            // Hive 2 takes a boolean column with no such bounds to hold only `false`.
            is_signed: column.sort_order().is_signed()
                || column.physical_type() == Physical::BOOLEAN,
        };
        Some(match column.physical_type() {
            Physical::BOOLEAN => chunk.typed(|it| it[0] != 0).into(),
            Physical::INT32 => chunk.typed(|it| i32::from_le_bytes(array(it))).into(),
            Physical::INT64 => chunk.typed(|it| i64::from_le_bytes(array(it))).into(),
            Physical::FLOAT => chunk.typed(|it| f32::from_le_bytes(array(it))).into(),
            Physical::DOUBLE => chunk.typed(|it| f64::from_le_bytes(array(it))).into(),
            Physical::INT96 => Statistics::int96(None, None, None, Some(self.nulls), false),
            Physical::BYTE_ARRAY => chunk.typed(|it| ByteArray::from(it.to_vec())).into(),
            Physical::FIXED_LEN_BYTE_ARRAY => chunk
                .typed(|it| FixedLenByteArray::from(it.to_vec()))
                .into(),
        })
    }
}

struct ChunkStatistics {
    bounds: Option<PlainBounds>,
    nulls: u64,
    /// Whether the bounds may also go where readers as old as Hive 2's look for them.
    is_signed: bool,
}

impl ChunkStatistics {
    fn typed<T>(&self, read: impl Fn(&[u8]) -> T) -> ValueStatistics<T> {
        let bounds: Option<&PlainBounds> = self.bounds.as_ref();
        let (lower, upper) = bounds.map(|it| (read(&it.lower), read(&it.upper))).unzip();
        ValueStatistics::new(lower, upper, None, Some(self.nulls), false)
            .with_min_is_exact(bounds.is_some_and(|it| it.is_lower_exact))
            .with_max_is_exact(bounds.is_some_and(|it| it.is_upper_exact))
            .with_backwards_compatible_min_max(self.is_signed)
    }
}
