//! An event's time, and the stretch of wall clock that it falls in.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use flumewasm_event::{Event, now_ms};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};

use crate::{Invalid, Unfit};

/// From the year 1 to the year 9997, so that no calendar step from a valid time can overflow.
const VALID_MS: RangeInclusive<i64> = -62_135_510_400_000..=253_339_000_000_000;

/// Java's three-letter ids that the zone database lacks.
const JAVA_IDS: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The zone with this Java id, or with none this machine's.
///
/// Java takes an id that it does not know, such as `UTC+8`, for GMT. Here that is an error.
pub fn zone(id: Option<&str>) -> Result<TimeZone, Invalid> {
    let Some(id) = id.map(str::trim) else {
        return Ok(TimeZone::system());
    };
    let long = JAVA_IDS.iter().find(|(short, _)| *short == id);
    let named = || TimeZone::get(long.map_or(id, |(_, long)| long)).ok();
    let found = gmt_offset(id).map(TimeZone::fixed).or_else(named);
    found.ok_or_else(|| {
        Invalid(format!(
            "{id:?} is not a time zone: write a name such as Asia/Shanghai or UTC, \
             or an offset such as GMT+8 or GMT-03:30"
        ))
    })
}

/// Reads `GMT`, `GMT+8`, `GMT+0800` and `GMT+08:00`.
fn gmt_offset(id: &str) -> Option<Offset> {
    let signed = id.strip_prefix("GMT")?;
    if signed.is_empty() {
        return Some(Offset::UTC);
    }
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let below = |text: &str, limit: u8| text.parse::<u8>().ok().filter(|&n| n < limit);
    let seconds = i32::from(below(hours, 24)?) * 3600 + i32::from(below(minutes, 60)?) * 60;
    let sign = if signed.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * seconds).ok()
}

/// A field of the calendar, finest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Year,
}

/// Rounds one field of the wall clock down to a multiple, restarting with the next larger field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding {
    unit: Unit,
    step: i64,
}

impl Rounding {
    pub fn new(step: Duration) -> Result<Self, Invalid> {
        let fields = [
            (Unit::Hour, 3_600_000, 24),
            (Unit::Minute, 60_000, 60),
            (Unit::Second, 1000, 60),
        ];
        let found = fields.into_iter().find_map(|(unit, unit_ms, most)| {
            let count = step.as_millis() / unit_ms;
            let whole = step.as_millis().is_multiple_of(unit_ms) && (1..=most).contains(&count);
            let step = count as i64;
            whole.then_some(Self { unit, step })
        });
        let advice = "round to 1 to 60 seconds, 1 to 60 minutes or 1 to 24 hours";
        found.ok_or_else(|| Invalid(advice.into()))
    }

    /// The stretch of wall clock that rounds to the same time as `wall`.
    fn period(self, wall: DateTime) -> Range<DateTime> {
        let midnight = wall.start_of_day();
        let after = |start: DateTime, seconds: i64| start + SignedDuration::from_secs(seconds);
        let within_day = |unit: i64, cycle: i64| {
            let second = wall.duration_since(midnight).as_secs();
            let restart = second - second % cycle;
            let start = second - (second - restart) % (self.step * unit);
            let end = (start + self.step * unit).min(restart + cycle);
            after(midnight, start)..after(midnight, end)
        };
        match self.unit {
            Unit::Second => within_day(1, 60),
            Unit::Minute => within_day(60, 3600),
            Unit::Hour => within_day(3600, 86_400),
            Unit::Day => within_day(86_400, 86_400),
            Unit::Month => midnight.first_of_month()..after(midnight.last_of_month(), 86_400),
            Unit::Year => midnight.first_of_year()..after(midnight.last_of_year(), 86_400),
        }
    }
}

/// Whose time the escapes show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeFrom {
    /// The event's `timestamp` header.
    #[default]
    Header,
    /// This machine's clock.
    Now,
}

/// How escapes tell the time. The default is the header's, in this machine's zone, unrounded.
#[derive(Clone, Debug)]
pub struct Clock {
    pub zone: TimeZone,
    pub rounding: Option<Rounding>,
    pub from: TimeFrom,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            zone: TimeZone::system(),
            rounding: None,
            from: TimeFrom::Header,
        }
    }
}

impl Clock {
    /// The event's time in milliseconds since the epoch, unrounded.
    #[inline]
    pub fn read(&self, event: Event<'_>) -> Result<i64, Unfit> {
        if self.from == TimeFrom::Now {
            return Ok(now_ms());
        }
        let text = event.header("timestamp").ok_or(Unfit::NoTimestamp)?;
        let time = text.parse().ok().filter(|ms| VALID_MS.contains(ms));
        time.ok_or_else(|| Unfit::BadTimestamp(text.chars().take(40).collect()))
    }

    /// The time that escapes show for `ms`.
    pub(crate) fn rounded(&self, ms: i64) -> Zoned {
        let exact = instant(ms).to_zoned(self.zone.clone());
        let Some(rounding) = self.rounding else {
            return exact;
        };
        let start = rounding.period(exact.datetime()).start;
        exact.with().time(start.time()).build().unwrap_or(exact)
    }

    /// The stretch of wall clock around `ms` in which no field down to `unit` changes.
    fn period(&self, ms: i64, unit: Unit) -> Range<DateTime> {
        let coarser = self.rounding.filter(|rounding| rounding.unit >= unit);
        let step = coarser.unwrap_or(Rounding { unit, step: 1 });
        step.period(self.zone.to_datetime(instant(ms)))
    }

    /// Times around `ms` that all look alike down to `unit`. It stops at any change of offset.
    pub(crate) fn window(&self, ms: i64, unit: Unit) -> Range<i64> {
        let (at, period) = (instant(ms), self.period(ms, unit));
        let offset = self.zone.to_offset(at);
        let absolute = |wall| offset.to_timestamp(wall).map_or(ms, |t| t.as_millisecond());
        // A change is a whole second, and the zone looks for one strictly before or after.
        let second = ms.div_euclid(1000) * 1000;
        let since = self.zone.preceding(instant(second + 1000)).next();
        let until = self.zone.following(instant(second)).next();
        let since = since.map_or(i64::MIN, |change| change.timestamp().as_millisecond());
        let until = until.map_or(i64::MAX, |change| change.timestamp().as_millisecond());
        absolute(period.start).max(since)..absolute(period.end).min(until)
    }

    /// When the wall clock leaves the period of `ms` for good, even if it is set back meanwhile.
    pub(crate) fn period_end(&self, ms: i64, unit: Unit) -> i64 {
        let last = self.period(ms, unit).end - SignedDuration::from_secs(1);
        let latest = self.zone.to_ambiguous_timestamp(last).later();
        latest.map_or(i64::MAX, |last| last.as_millisecond() + 1000)
    }
}

fn instant(ms: i64) -> Timestamp {
    let ms = ms.clamp(*VALID_MS.start(), *VALID_MS.end() + 1000);
    Timestamp::from_millisecond(ms).unwrap_or_default()
}
