//! ISO 8601, and the spellings of Hive, SQL, Java and Go that differ little from it.

use jiff::civil::{Date, ISOWeekDate, Weekday};
use jiff::tz::Offset;

use super::cursor::Cursor;
use super::{Clock, DAY_SECONDS, Written, ordinal_date};
use crate::Timestamp;

/// Reads a date, then perhaps a time of day, then perhaps an offset.
pub(super) fn read(text: &str) -> Option<Written> {
    let mut rest = Cursor(text);
    let (date, clock) = any_form(&mut rest)?;
    if rest.0.is_empty() {
        return Written::new(date, clock, None);
    }
    rest.mark(b" ");
    let offset = rest.offset()?;
    // The offset says all that the name of a zone after it does.
    if rest.mark(b"[").is_some() {
        rest.0.strip_suffix(']')?;
    } else if !rest.0.is_empty() {
        rest.mark(b" ")?;
        rest.zone_name().filter(|_| rest.0.is_empty())?;
    }
    Written::new(date, clock, Some(offset))
}

/// Reads `2024-01-31T23:59:59`, any fraction, and `Z` or `+08:00`, as [`read`] would but faster.
/// It leaves every rarity to that, even the 29th of February.
#[inline(always)]
pub(super) fn usual_form(text: &[u8]) -> Option<Written> {
    const MONTH_STARTS: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let pair = |tens: u8, ones: u8| {
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
    };
    let (head, mut tail) = text.split_first_chunk::<19>()?;
    let (b'-', b'-', b'T' | b' ', b':', b':') = (head[4], head[7], head[10], head[13], head[16])
    else {
        return None;
    };
    let at = |at: usize| pair(head[at], head[at + 1]);
    let (year, month, day) = (at(0)? * 100 + at(2)?, at(5)? as usize, at(8)?);
    let (hour, minute, second) = (at(11)?, at(14)?, at(17)?);
    let month_start: u32 = *MONTH_STARTS.get(month.wrapping_sub(1))?;
    let month_days: u32 = MONTH_STARTS.get(month)? - month_start;
    if year == 0 || !(1..=month_days).contains(&day) || hour >= 24 || minute >= 60 || second >= 60 {
        return None;
    }
    let mut nanos: u32 = 0;
    if let [b'.' | b',', fraction @ ..] = tail {
        let mut unit: u32 = 1_000_000_000;
        tail = fraction;
        while let [digit @ b'0'..=b'9', rest @ ..] = tail
            && unit > 1
        {
            unit /= 10;
            (nanos, tail) = (nanos + unit * u32::from(digit - b'0'), rest);
        }
        if tail.len() == fraction.len() {
            return None;
        }
    }
    let offset: Option<Offset> = match *tail {
        [] => None,
        [b'Z'] => Some(Offset::UTC),
        [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            let (hours, minutes) = (
                pair(a, b).filter(|&it| it < 18)?,
                pair(c, d).filter(|&it| it < 60)?,
            );
            let seconds: i32 = (hours * 3600 + minutes * 60).cast_signed();
            Some(Offset::from_seconds(if sign == b'-' { -seconds } else { seconds }).ok()?)
        }
        _ => return None,
    };
    let leap_days = |year: u32| year / 4 - year / 100 + year / 400;
    let days = |year: u32, is_after_february: bool| {
        i64::from(365 * year + leap_days(year - u32::from(!is_after_february)))
    };
    let day: i64 = days(year, month > 2) - days(1970, false) + i64::from(month_start + day - 1);
    let seconds: i64 = day * DAY_SECONDS + i64::from(hour * 3600 + minute * 60 + second);
    let clock = Timestamp { seconds, nanos };
    Some(Written { clock, offset })
}

/// Takes a date, and perhaps a time of day.
fn any_form(rest: &mut Cursor<'_>) -> Option<(Date, Clock)> {
    let is_all_digits: bool = rest.digits() == 14;
    let date: Date = date(rest)?;
    let mut clock = Clock::default();
    let mark: Option<u8> = rest.mark(b"Tt ");
    if is_all_digits || mark.is_some() && rest.digits() > 0 {
        clock = time_of_day(rest, mark != Some(b' '))?;
    } else if mark.is_some_and(|mark| mark != b' ') {
        return None;
    }
    // After a date alone, `-05` is more likely an hour than an offset.
    let is_doubtful: bool = mark.is_none() && rest.0.starts_with('-') && !rest.0.contains(':');
    (!is_doubtful).then_some((date, clock))
}

/// Reads `23:59:59.5` or `23:59`, as a time on 1970-01-01.
pub(super) fn read_time(text: &str) -> Option<Written> {
    let mut rest = Cursor(text);
    let clock: Clock = time_of_day(&mut rest, false)?;
    let is_whole: bool = rest.0.is_empty() && text.contains(':');
    Written::new(Date::constant(1970, 1, 1), clock, None).filter(|_| is_whole)
}

/// Takes `2024-01-31`, `2024/1/31`, `20240131`, `2024-031` or `2024-W05-3`. Hive would take
/// `31-01-24` for the year 31.
fn date(rest: &mut Cursor<'_>) -> Option<Date> {
    let year = rest.number(4, 4)? as i16;
    let mark: Option<u8> = rest.mark(b"-/.");
    if rest.mark(b"W").is_some() {
        let week = rest.number(2, 2)? as i8;
        rest.mark(mark.as_slice());
        let day = Weekday::from_monday_one_offset(rest.number(1, 1)? as i8).ok()?;
        return Some(ISOWeekDate::new(year, week, day).ok()?.date());
    }
    let (month, day) = match mark {
        Some(b'-') if rest.digits() == 3 => return ordinal_date(year, rest.number(3, 3)?),
        Some(mark) => (
            rest.number(1, 2)?,
            rest.mark(&[mark]).and_then(|_| rest.number(1, 2))?,
        ),
        None => (rest.number(2, 2)?, rest.number(2, 2)?),
    };
    Date::new(year, month as i8, day as i8).ok()
}

/// Takes `23:59:59.5`, `23:59` or `235959`, and if `hour_will_do` also `23`.
fn time_of_day(rest: &mut Cursor<'_>, hour_will_do: bool) -> Option<Clock> {
    let mut clock = Clock::default();
    let has_seconds: bool;
    if rest.digits() > 2 {
        (clock.hour, clock.minute) = (rest.number(2, 2)?, rest.number(2, 2)?);
        has_seconds = rest.digits() > 0;
        clock.second = rest.number(2 * usize::from(has_seconds), 2)?;
    } else {
        clock.hour = rest.number(1, 2)?;
        if rest.mark(b":").is_none() {
            return hour_will_do.then_some(clock);
        }
        clock.minute = rest.number(1, 2)?;
        has_seconds = rest.mark(b":").is_some();
        if has_seconds {
            clock.second = rest.number(1, 2)?;
        }
    }
    if has_seconds && rest.mark(b".,").is_some() {
        clock.nanos = rest.fraction(9)?;
    }
    Some(clock)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_form_is_read_as_any_other_would_be() {
        let (mut random, mut usuals) = (fastrand::Rng::with_seed(1), 0);
        let fractions = ["", "", ".5", ",123", ".123456789", ".1234567891", "."];
        let offsets = ["", "", "Z", "+08:00", "-17:59", "+18:01", "-00:60"];
        for _ in 0..20_000 {
            let year: u32 = [random.u32(..10_000), 100 * random.u32(..100)][random.usize(..2)];
            let [month, day, hour, minute, second] = [14, 33, 25, 61, 61].map(|it| random.u8(..it));
            let [fraction, offset] = [fractions, offsets].map(|it| random.choice(it).unwrap());
            let mut text: Vec<u8> = format!(
                "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{offset}"
            )
            .into();
            if let Some(byte) = text.get_mut(random.usize(..100)) {
                *byte = *random.choice(b"/:- 0").unwrap();
            }
            if let Some(usual) = usual_form(&text) {
                let text: &str = str::from_utf8(&text).unwrap();
                let any = read(text).map(|it| (it.clock, it.offset));
                assert_eq!(Some((usual.clock, usual.offset)), any, "{text}");
                usuals += 1;
            }
        }
        assert!(usuals > 4000, "{usuals}");
    }
}
