//! Flume's `host`: sets a header to the agent's address or name.

use common::Target;
use flumewasm_sdk::Capability::{self, HeadersOnly, Stateless};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict, host};

pub struct Host {
    header: Target,
    value: String,
}

impl Interceptor for Host {
    const SETTINGS: &[(&str, &str)] = &[
        ("hostHeader", "The header to set (host)."),
        ("useIP", "Give the IP address rather than the name (true)."),
        (
            "preserveExisting",
            "Leave an existing header alone (false).",
        ),
    ];
    const CAPABILITIES: &[Capability] = &[Stateless, HeadersOnly];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        Ok(Self {
            header: Target::configure(settings, ("hostHeader", "host"), false)?,
            value: match settings.flag("useIP")? {
                Some(false) => host::machine().canonical_name,
                Some(true) | None => host::machine().address,
            },
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        if self.header.is_wanted_on(&event) {
            event.set_header(&self.header.name, &self.value);
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Host);
