//! From text or a number to a date, a time of day, a timestamp or an instant.
//!
//! - A time with no offset is a reading of the zone's clocks, and a timestamp column keeps it as it
//!   is. One with an offset, and every count since 1970, is an instant.
//! - Nothing is guessed: a number is a time only in a unit that the settings name.

mod cursor;
mod iso;
mod pattern;

use std::str::FromStr;
use std::sync::Arc;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use pattern::Pattern;

use super::scalar::{self, ScalarError};
use crate::Timestamp;
use crate::row::DAY_MICROS;
use crate::settings::Epoch;

const DAY_SECONDS: i64 = 86_400;

/// From 2001 to 2096, in seconds. Read in too fine a unit, such a count falls early in 1970.
const LIKELY_SECONDS: std::ops::Range<i128> = 1_000_000_000..4_000_000_000;

/// How a column's times are written.
#[derive(Clone, Debug)]
pub(crate) enum TimeFormat {
    /// ISO 8601, or a number in the unit that `epoch` gives all columns.
    Usual(Option<Epoch>),
    /// ISO 8601, or a number in the column's own unit.
    Epoch(Epoch),
    /// ISO 8601, or a number of days.
    Days,
    Pattern(Arc<Pattern>),
}

impl FromStr for TimeFormat {
    type Err = String;

    /// Reads a value of `times`.
    fn from_str(written: &str) -> Result<Self, String> {
        Ok(match written.to_ascii_lowercase().as_str() {
            "iso8601" => Self::Usual(None),
            "epoch-days" => Self::Days,
            "epoch-seconds" => Self::Epoch(Epoch::Seconds),
            "epoch-millis" => Self::Epoch(Epoch::Millis),
            "epoch-micros" => Self::Epoch(Epoch::Micros),
            "epoch-nanos" => Self::Epoch(Epoch::Nanos),
            _ => Self::Pattern(Arc::new(Pattern::new(written).map_err(|why| {
                format!(
                    "{why}; write a Java pattern such as dd/MMM/yyyy:HH:mm:ss Z, or iso8601, \
                     epoch-days, epoch-seconds, epoch-millis, epoch-micros or epoch-nanos"
                )
            })?)),
        })
    }
}

/// Reads the times of one column.
pub(super) struct TimeReader {
    pub format: TimeFormat,
    pub zone: TimeZone,
}

/// A time as it was written.
#[derive(Clone, Copy)]
struct Written {
    clock: Timestamp,
    offset: Option<Offset>,
}

impl TimeReader {
    /// Days since 1970. Programs with no type for dates write midnight, in their zone or in UTC.
    pub fn date(&self, text: &str) -> Result<i32, ScalarError> {
        let written: Written = self.read(text)?;
        let is_midnight = |time: &Timestamp| time.seconds % DAY_SECONDS == 0 && time.nanos == 0;
        let mut clocks = [written.clock, self.on_the_clock(written)].into_iter();
        let Some(midnight) = clocks.find(is_midnight) else {
            // A count of days in any other unit falls at the very start of 1970.
            let counts_days: bool = is_number(text) && written.clock.seconds.abs() < DAY_SECONDS;
            return Err(if counts_days {
                ScalarError::OtherUnit
            } else {
                ScalarError::TimeOfDay
            });
        };
        Ok((in_range(midnight)?.seconds / DAY_SECONDS) as i32)
    }

    /// Microseconds since midnight. Only the column's own unit can say what a number counts, since
    /// `epoch` is about 1970.
    pub fn time(&self, text: &str) -> Result<i64, ScalarError> {
        let text: &str = scalar::trim(text);
        let clock: Timestamp = match &self.format {
            TimeFormat::Pattern(_) => {
                return Ok(self.timestamp(text)?.micros().rem_euclid(DAY_MICROS));
            }
            TimeFormat::Epoch(unit) if is_number(text) => since_1970(nanos(text, *unit)?)?.clock,
            _ => iso::read_time(text).ok_or(ScalarError::Malformed)?.clock,
        };
        let is_within_day: bool = (0..DAY_SECONDS).contains(&clock.seconds);
        is_within_day
            .then(|| clock.micros())
            .ok_or(ScalarError::OutOfRange)
    }

    /// What the zone's clocks show.
    #[inline]
    pub fn timestamp(&self, text: &str) -> Result<Timestamp, ScalarError> {
        in_range(self.on_the_clock(self.read(text)?))
    }

    /// What a clock in UTC shows. As in Java, a time that passes twice is the earlier one, and one
    /// that is skipped moves forward by the gap.
    #[inline]
    pub fn instant(&self, text: &str) -> Result<Timestamp, ScalarError> {
        let Written { clock, offset } = self.read(text)?;
        let offset: Offset = offset.unwrap_or_else(|| offsets_at(&self.zone, clock.civil())[0]);
        in_range(shift(clock, -offset))
    }

    /// Refuses a JSON number where none can be a time. Text of the same digits may be a date.
    pub fn admit_number(&self) -> Result<(), ScalarError> {
        match self.format {
            TimeFormat::Usual(None) => Err(ScalarError::NoEpoch),
            _ => Ok(()),
        }
    }

    #[inline]
    fn on_the_clock(&self, Written { clock, offset }: Written) -> Timestamp {
        let Some(offset) = offset else { return clock };
        let utc: Timestamp = shift(clock, -offset);
        // The library's instants end a day before the year 9999 does.
        let instant = jiff::Timestamp::from_second(utc.seconds).unwrap_or(jiff::Timestamp::MAX);
        shift(utc, self.zone.to_offset(instant))
    }

    #[inline(always)]
    fn read(&self, text: &str) -> Result<Written, ScalarError> {
        if !matches!(self.format, TimeFormat::Pattern(_))
            && let Some(written) = iso::usual_form(text.as_bytes())
        {
            return Ok(written);
        }
        self.read_any(scalar::trim(text))
    }

    #[inline(never)]
    fn read_any(&self, text: &str) -> Result<Written, ScalarError> {
        let iso = || iso::read(text).ok_or(ScalarError::Malformed);
        match &self.format {
            TimeFormat::Pattern(pattern) => pattern.read(text, &self.zone),
            _ if !is_number(text) => iso(),
            TimeFormat::Usual(None) => iso().map_err(|_| ScalarError::NoEpoch),
            TimeFormat::Usual(Some(unit)) => unless_doubtful(text, *unit),
            TimeFormat::Epoch(unit) => since_1970(nanos(text, *unit)?),
            TimeFormat::Days => {
                let days = i32::try_from(scalar::exact(text, 0)?);
                let days: i32 = days.map_err(|_| ScalarError::OutOfRange)?;
                let seconds: i64 = i64::from(days) * DAY_SECONDS;
                let clock: Timestamp = in_range(Timestamp { seconds, nanos: 0 })?;
                Ok(Written {
                    clock,
                    offset: None,
                })
            }
        }
    }
}

impl Written {
    /// A leap second counts as the second before it, and 24:00 as the start of the next day.
    fn new(date: Date, clock: Clock, offset: Option<Offset>) -> Option<Self> {
        let Clock {
            hour,
            minute,
            second,
            nanos,
        } = clock;
        let second: u32 = second - u32::from((minute, second) == (59, 60));
        let ends_day: bool = (hour, minute, second, nanos) == (24, 0, 0, 0);
        if !(hour < 24 || ends_day) || minute >= 60 || second >= 60 {
            return None;
        }
        let midnight = date.duration_since(Date::constant(1970, 1, 1));
        let seconds: i64 = midnight.as_secs() + i64::from(hour * 3600 + minute * 60 + second);
        let clock = Timestamp { seconds, nanos };
        Some(Self { clock, offset })
    }
}

/// A time of day, not yet checked.
#[derive(Clone, Copy, Default)]
struct Clock {
    hour: u32,
    minute: u32,
    second: u32,
    nanos: u32,
}

/// The date of a day of the year, which has at most three digits.
fn ordinal_date(year: i16, day: u32) -> Option<Date> {
    let first: Date = Date::new(year, 1, 1).ok()?;
    first.with().day_of_year(day as i16).build().ok()
}

/// The offsets of `zone` when its clocks show `time`. They differ only around a change.
fn offsets_at(zone: &TimeZone, time: DateTime) -> [Offset; 2] {
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => [offset; 2],
        AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => {
            [before, after]
        }
    }
}

fn shift(time: Timestamp, by: Offset) -> Timestamp {
    let seconds: i64 = time.seconds + i64::from(by.seconds());
    Timestamp { seconds, ..time }
}

#[inline]
fn in_range(time: Timestamp) -> Result<Timestamp, ScalarError> {
    let fits: bool = (Timestamp::MIN..=Timestamp::MAX).contains(&time);
    fits.then_some(time).ok_or(ScalarError::OutOfRange)
}

/// Whether `text` is a number rather than a date, of which the fifth character tells most.
fn is_number(text: &str) -> bool {
    text.as_bytes().get(4) != Some(&b'-')
        && text.ends_with(|last: char| last.is_ascii_digit())
        && (text.bytes().all(|it| it.is_ascii_digit()) || text.parse::<f64>().is_ok())
}

fn nanos(text: &str, unit: Epoch) -> Result<i128, ScalarError> {
    let places: u8 = match unit {
        Epoch::Seconds => 9,
        Epoch::Millis => 6,
        Epoch::Micros => 3,
        Epoch::Nanos => 0,
    };
    scalar::exact(text, places)
}

fn since_1970(nanos: i128) -> Result<Written, ScalarError> {
    // Up to the year 2262 this needs no division of 128 bits, which is slow.
    let seconds: i64 = match i64::try_from(nanos) {
        Ok(nanos) => nanos.div_euclid(1_000_000_000),
        Err(_) => {
            (nanos.div_euclid(1_000_000_000).try_into()).map_err(|_| ScalarError::OtherUnit)?
        }
    };
    let clock = Timestamp {
        seconds,
        nanos: (nanos - i128::from(seconds) * 1_000_000_000) as u32,
    };
    Ok(Written {
        clock: in_range(clock).map_err(|_| ScalarError::OtherUnit)?,
        offset: Some(Offset::UTC),
    })
}

/// Reads a count in the unit that all columns share, unless it looks like something else: feeds
/// mix their units, and write dates as `20240131`.
fn unless_doubtful(text: &str, unit: Epoch) -> Result<Written, ScalarError> {
    let nanos: i128 = nanos(text, unit)?;
    let is_likely = |per_second: &i128| {
        (LIKELY_SECONDS.start * per_second..LIKELY_SECONDS.end * per_second).contains(&nanos)
    };
    if [1, 1000, 1_000_000].iter().any(is_likely) {
        return Err(ScalarError::OtherUnit);
    }
    if (text.starts_with("19") || text.starts_with("20")) && iso::read(text).is_some() {
        return Err(ScalarError::DateOrCount);
    }
    since_1970(nanos)
}
