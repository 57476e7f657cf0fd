//! Time zones, whose rules the agent knows.

use std::str::FromStr;

use super::civil::{Civil, DAY_MS};
use crate::host::agent::{self, ZoneSpan};

/// Eight years of a zone with summer time.
const CACHED_SPANS: usize = 16;

/// A time zone. It parses from an IANA name, an offset such as `GMT+8`, or nothing for the
/// agent's own, and remembers the stretches between clock changes that it has been asked about.
#[derive(Clone, Debug, Default)]
pub struct Zone {
    name: String,
    spans: Vec<ZoneSpan>,
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        agent::zone_at(name, 0)?;
        Ok(Self {
            name: name.to_owned(),
            spans: Vec::new(),
        })
    }
}

impl Zone {
    /// The agent's own zone.
    pub fn local() -> Self {
        Self::default()
    }

    /// What the zone's clocks show at an instant. `None` beyond the year 9999.
    pub fn civil(&mut self, instant: i64) -> Option<Civil> {
        Some(Civil::from_utc(instant + offset_ms(self.span(instant)?)))
    }

    /// The instant at which the zone's clocks show a valid time. As in `java.time`, a time that
    /// happens twice is the earlier one, and one that is skipped moves forward by the gap.
    #[inline]
    pub fn instant(&mut self, civil: Civil) -> Option<i64> {
        let wall = civil.as_utc()?;
        // No offset reaches a day, so this span begins before any instant that could be meant.
        let mut span = self.span(wall - DAY_MS)?;
        while wall - offset_ms(span) >= span.end {
            let next = self.span(span.end)?;
            if wall - offset_ms(next) < span.end {
                break;
            }
            span = next;
        }
        Some(wall - offset_ms(span))
    }

    #[inline]
    fn span(&mut self, instant: i64) -> Option<ZoneSpan> {
        let holds = |span: &&ZoneSpan| (span.start..span.end).contains(&instant);
        let cached = self.spans.iter().rfind(holds).copied();
        cached.or_else(|| self.fetch(instant))
    }

    #[cold]
    fn fetch(&mut self, instant: i64) -> Option<ZoneSpan> {
        let span = agent::zone_at(&self.name, instant).ok()?;
        if self.spans.len() == CACHED_SPANS {
            self.spans.remove(0);
        }
        self.spans.push(span);
        Some(span)
    }
}

fn offset_ms(span: ZoneSpan) -> i64 {
    i64::from(span.offset) * 1000
}
