//! Sets the `timestamp` header from the time in the body, so that late events land in their own
//! partition.

use std::fmt::Display;

use common::{Invalid, kv};
use flumewasm_sdk::json::{Field, Selector};
use flumewasm_sdk::time::{Format, Zone};
use flumewasm_sdk::{Capability, Event, Interceptor, Refusal, Settings, Verdict, host};
use java_regex::Regex;

pub struct LogTimestamp {
    finder: Finder,
    format: Format,
    zone: Zone,
    header: String,
    invalid: Invalid,
    warned: bool,
    scratch: String,
}

enum Finder {
    DateKey,
    Pattern(Box<Regex>),
    Field(Selector, Field),
}

impl Interceptor for LogTimestamp {
    const SETTINGS: &[(&str, &str)] = &[
        ("pattern", "A regex whose first group is the time."),
        ("field", "The JSON path of the time, in place of a pattern."),
        (
            "format",
            "A Java pattern, iso8601 or epoch-seconds or -millis.",
        ),
        ("zone", "The zone of times with no offset (the agent's)."),
        ("header", "The header to set (timestamp)."),
        (
            "invalid",
            "keep (the default), drop or reject timeless events.",
        ),
    ];
    const CAPABILITIES: &[Capability] = &[Capability::Stateless];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let finder = match (settings.get("pattern"), settings.parse("field")?) {
            (None, None) => Finder::DateKey,
            (Some(regex), None) => Finder::Pattern(Regex::configure("pattern", regex)?.into()),
            (None, Some(path)) => {
                let mut selector = Selector::default();
                let field = selector.add(path);
                Finder::Field(selector, field)
            }
            (Some(_), Some(_)) => {
                return Err(Refusal::new("field", "cannot be set with a pattern"));
            }
        };
        Ok(Self {
            finder,
            format: settings.parse_or("format", kv::DATE_FORMAT)?,
            zone: settings.parse_or("zone", "")?,
            header: common::header_name(settings, "header", "timestamp")?,
            invalid: Invalid::configure(settings, Invalid::Keep)?,
            warned: false,
            scratch: String::new(),
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        let mut read = |text: &[u8]| self.format.read(text, &mut self.zone);
        let time = match &mut self.finder {
            Finder::DateKey => kv::date(event.body()).map(read),
            Finder::Pattern(regex) => match regex.captures(&event.text()) {
                Ok(found) => {
                    let text = found.and_then(|found| found.get(found.groups().min(1)));
                    text.map(|text| read(text.as_bytes()))
                }
                Err(why) => return self.unreadable(&why),
            },
            Finder::Field(selector, field) => match selector.select(event.body()) {
                Ok(found) => {
                    let text = found.get(*field).and_then(|v| v.text_in(&mut self.scratch));
                    text.map(|text| read(text.as_bytes()))
                }
                Err(why) => return self.unreadable(&why),
            },
        };
        match time {
            Some(Some(time)) => {
                event.set_header_number(&self.header, time);
                Verdict::Keep
            }
            Some(None) => {
                let format = &self.format;
                let reason = format_args!("the time is not in the `format` {format}");
                warn_once(&mut self.warned, self.invalid, &reason)
            }
            None => self.unreadable(&"no time was found in the body"),
        }
    }
}

impl LogTimestamp {
    fn unreadable(&mut self, reason: &dyn Display) -> Verdict {
        warn_once(&mut self.warned, self.invalid, reason)
    }
}

/// A wrong setting fails every event, and one that is kept or dropped would leave no reason.
#[cold]
fn warn_once(warned: &mut bool, invalid: Invalid, reason: &dyn Display) -> Verdict {
    if invalid != Invalid::Reject && !std::mem::replace(warned, true) {
        host::warn(format_args!(
            "{reason}; such events are counted as `invalid`"
        ));
    }
    invalid.verdict(reason)
}

flumewasm_sdk::export!(LogTimestamp);
