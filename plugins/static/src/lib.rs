//! Flume's `static`: sets one fixed header.

use common::Target;
use flumewasm_sdk::Capability::{self, HeadersOnly, Stateless};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict};

pub struct Static {
    header: Target,
    value: String,
}

impl Interceptor for Static {
    const SETTINGS: &[(&str, &str)] = &[
        ("key", "The header to set (key)."),
        ("value", "Its value (value)."),
        ("preserveExisting", "Leave an existing header alone (true)."),
    ];
    const CAPABILITIES: &[Capability] = &[Stateless, HeadersOnly];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        Ok(Self {
            header: Target::configure(settings, ("key", "key"), true)?,
            value: settings.get("value").unwrap_or("value").to_owned(),
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        if self.header.is_wanted_on(&event) {
            event.set_header(&self.header.name, &self.value);
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Static);
