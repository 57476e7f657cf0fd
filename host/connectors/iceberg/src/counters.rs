//! The table properties that say which intents have been published.
//!
//! A writer is one sink of an agent or, under a direct channel, of whichever agent has a certain
//! Kafka partition. Its counter holds the number and the token of its last intent, and only rises.
//!
//! Two agents that were started from copies of one data directory share a counter, and give the
//! same numbers to different intents. So a number that has passed an intent's does not prove that
//! it was published. The counter therefore also recalls the tokens of the last few intents.

use flumewasm_event::{Error, Result, Scope, SinkContext};
use flumewasm_iceberg_format::metadata::TableMetadata;

const COUNTER: &str = "flumewasm.commit.";

/// Other engines copy every property into the metastore, which takes names of up to 256 bytes.
const MAX_NAME_BYTES: usize = 240;

/// A counter recalls so many tokens before its last, each by so many of its first bytes.
const RECALLED: usize = 8;
const RECALLED_BYTES: usize = 8;

/// The name of a property that belongs to one sink of `party`.
pub fn property_name(prefix: &str, party: &str, sink: &str) -> String {
    let name = format!("{prefix}{party}/{sink}");
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - 9)];
    format!("{start}~{:08x}", crc32fast::hash(name.as_bytes()))
}

/// The counter by which a sink numbers the intents that it seals now.
pub fn own_counter(context: &dyn SinkContext) -> String {
    let writer = context.writer();
    let writer = writer.as_deref().unwrap_or(context.agent_id());
    property_name(COUNTER, writer, context.name())
}

/// What a counter says of an intent. Of several counters, the first in this order is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It is yet to be published.
    Due,
    Published,
    /// Other intents have raised the counter past it, so nobody can commit it now.
    Overtaken,
    /// It was published or overtaken, and the counter no longer recalls which.
    Forgotten,
}

/// A counter's value.
#[derive(Default)]
pub struct Count<'a> {
    pub number: u64,
    /// Of the last intents that raised it, the latest first. Only that one is whole.
    tokens: Vec<&'a str>,
}

impl<'a> Count<'a> {
    pub fn read(metadata: &'a TableMetadata, counter: &str) -> Result<Self> {
        let Some(text) = metadata.property(counter) else {
            return Ok(Self::default());
        };
        let mut words = text.split(' ');
        let number = words.next().unwrap_or_default().parse::<i64>();
        let tokens = words.collect();
        match number.map(u64::try_from) {
            Ok(Ok(number)) => Ok(Self { number, tokens }),
            _ => {
                let why = format!("its property `{counter}` has been changed; restore it");
                Err(Error::permanent(Scope::Table, why))
            }
        }
    }

    pub fn standing(&self, number: u64, token: &str) -> Standing {
        let Some(lead) = self.number.checked_sub(number) else {
            return Standing::Due;
        };
        // Each commit raises the counter, and this intent's would have raised it to its number at
        // least. So it would be among these.
        let mut since = self.tokens.iter().zip(0..=lead);
        if since.any(|(it, _)| shortened(it) == shortened(token)) {
            Standing::Published
        } else if lead == 0 {
            Standing::Due
        } else if lead < self.tokens.len() as u64 {
            Standing::Overtaken
        } else {
            Standing::Forgotten
        }
    }

    /// Its value once an intent is published.
    pub fn raised(&self, number: u64, token: &str) -> String {
        let mut text = format!("{} {token}", number.max(self.number + 1));
        for earlier in self.tokens.iter().take(RECALLED) {
            text.extend([" ", shortened(earlier)]);
        }
        text
    }
}

fn shortened(token: &str) -> &str {
    &token[..token.floor_char_boundary(RECALLED_BYTES)]
}
