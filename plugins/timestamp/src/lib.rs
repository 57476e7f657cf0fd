//! Flume's `timestamp`: sets a header to the current time in milliseconds.

use std::fmt::Write;

use common::Target;
use flumewasm_sdk::Capability::{self, HeadersOnly, Stateless};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict, host};

pub struct Timestamp {
    header: Target,
    /// The last time seen and its digits, since the clock moves only between batches.
    now: Option<i64>,
    digits: String,
}

impl Interceptor for Timestamp {
    const SETTINGS: &[(&str, &str)] = &[
        ("headerName", "The header to set (timestamp)."),
        (
            "preserveExisting",
            "Leave an existing header alone (false).",
        ),
    ];
    const CAPABILITIES: &[Capability] = &[Stateless, HeadersOnly];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        Ok(Self {
            header: Target::configure(settings, ("headerName", "timestamp"), false)?,
            now: None,
            digits: String::new(),
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        let now = host::now();
        if self.now.replace(now) != Some(now) {
            self.digits.clear();
            _ = write!(self.digits, "{now}");
        }
        if self.header.is_wanted_on(&event) {
            event.set_header(&self.header.name, &self.digits);
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Timestamp);
