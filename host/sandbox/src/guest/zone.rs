//! Time-zone rules for guests, which carry no zone database of their own.

use jiff::{SignedDuration, Timestamp};

use super::bindings::flumewasm::plugin::host::ZoneSpan;

pub fn span_at(zone: &str, instant: i64) -> Result<ZoneSpan, String> {
    let named = Some(zone).filter(|zone| !zone.is_empty());
    let rules = flumewasm_template::zone(named).map_err(|error| error.to_string())?;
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
    fn a_fixed_offset_spans_all_time_and_bad_input_gets_a_reason() {
        let span = span_at("GMT+8", -1).unwrap();
        assert_eq!(
            (span.offset, span.start, span.end),
            (28_800, i64::MIN, i64::MAX)
        );
        assert!(
            span_at("Mars/Olympus", 0)
                .unwrap_err()
                .contains("not a time zone")
        );
        assert!(span_at("UTC", i64::MAX).unwrap_err().contains("year 9999"));
    }
}
