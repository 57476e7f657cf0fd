//! What a stride, a stripe or a file says about one column.
//!
//! Hive skips rows by these, and takes a missing minimum to mean that every value is NULL. So
//! a column with values always has both bounds, and where one cannot be exact it errs outward.

use flumewasm_rows::bounds::{self, Bounds, MAX_BYTES};
use flumewasm_rows::{Decimal, Type};

use crate::proto;

/// Hive 2.1 reads the older timestamp bounds in its own zone, at most this far from UTC.
const ZONE_MILLIS: i64 = 18 * 3_600_000;

#[derive(Clone, Default)]
pub(crate) struct Statistics {
    pub values: u64,
    pub has_null: bool,
    /// Those of timestamps are in milliseconds.
    pub bounds: Bounds,
    /// Of numbers, of lengths, or of booleans that are true.
    sum: i128,
    sum_overflowed: bool,
    float_sum: f64,
}

impl Statistics {
    #[inline]
    pub fn add(&mut self, amount: i128) {
        let (sum, overflowed) = self.sum.overflowing_add(amount);
        self.sum = sum;
        self.sum_overflowed |= overflowed;
    }

    #[inline]
    pub fn number(&mut self, number: i128) {
        self.add(number);
        self.bounds.add_whole(number);
    }

    #[inline]
    pub fn integers(&mut self, numbers: impl Iterator<Item = i64> + Clone) {
        self.add(numbers.clone().map(i128::from).sum());
        self.bounds.add_wholes(numbers);
    }

    #[inline]
    pub fn floats(&mut self, numbers: impl Iterator<Item = f64> + Clone) {
        self.float_sum = numbers.clone().fold(self.float_sum, |sum, it| sum + it);
        self.bounds.add_floats(numbers);
    }

    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        self.add(other.sum);
        self.sum_overflowed |= other.sum_overflowed;
        self.float_sum += other.float_sum;
        self.bounds.merge(&other.bounds);
    }

    pub fn describe(&self, kind: &Type) -> proto::ColumnStatistics {
        let mut out = proto::ColumnStatistics {
            number_of_values: self.values,
            has_null: self.has_null,
            ..Default::default()
        };
        let (mut numbers, mut floats, mut texts) = (None, None, None);
        match &self.bounds {
            Bounds::Empty => {}
            &Bounds::Whole(least, greatest) => numbers = Some((least, greatest)),
            // ORC's reader ranks -0.0 below 0.0, and SQL does not. Adding zero drops that sign.
            &Bounds::Float(least, greatest) => floats = Some((least, greatest + 0.0)),
            Bounds::Bytes(least, greatest) => {
                texts = Some((lower_bound(least), upper_bound(greatest)))
            }
        }
        let (least, greatest) = numbers.unzip();
        let (minimum, maximum) = (least.map(|n| n as i64), greatest.map(|n| n as i64));
        let sum: Option<i64> = self.sum.try_into().ok();
        match *kind {
            Type::Boolean => {
                out.bucket = Some(proto::BucketStatistics {
                    count: vec![self.sum as u64],
                });
            }
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt | Type::Time => {
                out.integer = Some(proto::IntegerStatistics {
                    minimum,
                    maximum,
                    sum,
                });
            }
            Type::Float | Type::Double => {
                let (minimum, maximum) = floats.unzip();
                out.double = Some(proto::DoubleStatistics {
                    minimum,
                    maximum,
                    sum: self.float_sum,
                });
            }
            Type::Decimal { scale, .. } => {
                let decimal = |unscaled: i128| Decimal { unscaled, scale };
                let sum: Decimal = decimal(self.sum);
                out.decimal = Some(proto::DecimalStatistics {
                    minimum: least.map(|number| decimal(number).to_string()),
                    maximum: greatest.map(|number| decimal(number).to_string()),
                    sum: (!self.sum_overflowed && sum.fits(38)).then(|| sum.to_string()),
                });
            }
            Type::String | Type::Varchar(_) | Type::Char(_) => {
                let (minimum, maximum) = texts.unzip();
                out.string = Some(proto::StringStatistics {
                    minimum,
                    maximum,
                    sum,
                });
            }
            Type::Binary | Type::Uuid | Type::Fixed(_) => {
                out.binary = Some(proto::BinaryStatistics { sum })
            }
            Type::Date => {
                out.date = Some(proto::DateStatistics {
                    minimum: least.map(|days| days as i32),
                    maximum: greatest.map(|days| days as i32),
                });
            }
            Type::Timestamp | Type::Instant => {
                out.timestamp = Some(proto::TimestampStatistics {
                    minimum: minimum.map(|millis| millis - ZONE_MILLIS),
                    maximum: maximum.map(|millis| millis + ZONE_MILLIS),
                    minimum_utc: minimum,
                    maximum_utc: maximum,
                });
            }
            Type::Array(_) | Type::Map(..) | Type::Struct(_) => {}
        }
        out
    }
}

fn lower_bound(text: &[u8]) -> String {
    bounds::text_below(text, MAX_BYTES).into()
}

fn upper_bound(text: &[u8]) -> String {
    bounds::text_above(text, MAX_BYTES).unwrap_or_else(|| lower_bound(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_gets_short_bounds_that_enclose_it() {
        for text in [
            "a".repeat(1025),
            "语".repeat(20_000),
            "a".to_owned() + &"\u{10ffff}".repeat(300),
        ] {
            let mut statistics = Statistics::default();
            statistics.bounds.add_bytes(text.as_bytes());
            let bounds = statistics.describe(&Type::String).string.unwrap();
            let (least, greatest) = (bounds.minimum.unwrap(), bounds.maximum.unwrap());
            assert!(least < text && text < greatest);
            assert!(least.len() <= MAX_BYTES && greatest.len() <= MAX_BYTES + 1);
        }
    }

    #[test]
    fn a_sum_that_overflows_is_left_out() {
        let mut statistics = Statistics::default();
        statistics.number(i64::MAX.into());
        statistics.merge(&statistics.clone());
        assert_eq!(
            statistics.describe(&Type::BigInt).integer.unwrap().sum,
            None
        );

        (0..4).for_each(|_| statistics.number(10i128.pow(38) - 1));
        let kind = Type::Decimal {
            precision: 38,
            scale: 0,
        };
        assert_eq!(statistics.describe(&kind).decimal.unwrap().sum, None);
    }

    #[test]
    fn nan_is_the_greatest_float_whatever_its_sign() {
        let mut statistics = Statistics::default();
        statistics.floats([-f64::NAN, 1.0, -2.0, -1.0].into_iter());
        let bounds = statistics.describe(&Type::Double).double.unwrap();
        assert_eq!(bounds.minimum, Some(-2.0));
        assert!(bounds.maximum.unwrap().is_nan());
    }
}
