//! Flume's `UUIDInterceptor`: sets a header to a random (version 4) UUID.

use common::Target;
use flumewasm_sdk::Capability::{self, HeadersOnly, Stateless};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict, host};
use uuid_rs::{Builder, fmt::Hyphenated};

pub struct Uuid {
    header: Target,
    prefix_length: usize,
    /// The prefix, and then the latest UUID.
    value: String,
}

impl Interceptor for Uuid {
    const SETTINGS: &[(&str, &str)] = &[
        ("headerName", "The header to set (id)."),
        ("prefix", "Text to put before each UUID."),
        ("preserveExisting", "Leave an existing header alone (true)."),
    ];
    const CAPABILITIES: &[Capability] = &[Stateless, HeadersOnly];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let prefix = settings.get("prefix").unwrap_or("");
        Ok(Self {
            header: Target::configure(settings, ("headerName", "id"), true)?,
            prefix_length: prefix.len(),
            value: prefix.to_owned(),
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        if self.header.is_wanted_on(&event) {
            let uuid = Builder::from_random_bytes(host::random()).into_uuid();
            let mut text = [0; Hyphenated::LENGTH];
            let text = uuid.hyphenated().encode_lower(&mut text);
            if self.prefix_length == 0 {
                event.set_header(&self.header.name, text);
            } else {
                self.value.truncate(self.prefix_length);
                self.value.push_str(text);
                event.set_header(&self.header.name, &self.value);
            }
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Uuid);
