//! Time-zone rules for guests, which carry no zone database of their own.

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::bindings::flumewasm::plugin::host::ZoneSpan;
use super::one_line;

pub fn span_at(zone: &str, instant: i64) -> Result<ZoneSpan, String> {
    let rules = find(zone).ok_or_else(|| {
        let zone = one_line(zone);
        format!("unknown time zone `{zone}`; use a name such as Asia/Shanghai, or GMT+8")
    })?;
    let beyond = |_| format!("{instant} ms is beyond the year 9999");
    // Transitions fall on whole seconds, and `preceding` leaves out its own instant.
    let second = Timestamp::from_second(instant.div_euclid(1000)).map_err(beyond)?;
    let after = second.checked_add(SignedDuration::from_secs(1));
    let start = rules.preceding(after.map_err(beyond)?).next();
    let end = rules.following(second).next();
    Ok(ZoneSpan {
        offset: rules.to_offset(second).seconds(),
        start: start.map_or(i64::MIN, |change| change.timestamp().as_millisecond()),
        end: end.map_or(i64::MAX, |change| change.timestamp().as_millisecond()),
    })
}

fn find(zone: &str) -> Option<TimeZone> {
    if zone.is_empty() {
        return Some(TimeZone::system());
    }
    let fixed = fixed_offset(zone).map(TimeZone::fixed);
    fixed.or_else(|| TimeZone::get(zone).ok())
}

/// Java's spellings: `GMT+8`, `UTC-03:30`, `+0800`, `Z`.
fn fixed_offset(zone: &str) -> Option<Offset> {
    let zone = zone.to_ascii_uppercase();
    let bare = ["GMT", "UTC", "Z"]
        .iter()
        .find_map(|p| zone.strip_prefix(p));
    let (sign, digits) = match bare.unwrap_or(&zone) {
        "" => return Some(Offset::UTC),
        text => text.split_at_checked(1)?,
    };
    let sign = match sign {
        "+" => 1,
        "-" => -1,
        _ => return None,
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let below = |text: &str, limit: u8| {
        text.parse::<u8>()
            .ok()
            .filter(|&n| n < limit)
            .map(i32::from)
    };
    Offset::from_seconds(sign * (below(hours, 24)? * 3600 + below(minutes, 60)? * 60)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_begins_at_its_transition_and_ends_at_the_next() {
        let (spring, autumn) = (1_711_846_800_000, 1_729_990_800_000);
        for instant in [spring, spring + 1, autumn - 1] {
            let span = span_at("Europe/Paris", instant).unwrap();
            assert_eq!((span.offset, span.start, span.end), (7200, spring, autumn));
        }
        let winter = span_at("Europe/Paris", spring - 1).unwrap();
        assert_eq!((winter.offset, winter.end), (3600, spring));
    }

    #[test]
    fn offsets_are_read_as_java_reads_them() {
        let east = [
            ("GMT+8", 480),
            ("utc-03:30", -210),
            ("+0545", 345),
            ("Z", 0),
        ];
        for (zone, minutes) in east {
            assert_eq!(span_at(zone, 0).unwrap().offset, minutes * 60, "{zone}");
        }
        for zone in ["GMT+24", "GMT+", "+é1", "Mars/Olympus", "../../etc/passwd"] {
            assert!(span_at(zone, 0).is_err(), "{zone}");
        }
        assert!(span_at("UTC", i64::MAX).is_err());
    }
}
