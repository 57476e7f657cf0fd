//! The settings of what the agent itself provides: selectors, local channels, sink groups and the
//! dead letters.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flumewasm_settings::{Checked, Size, Validate, require};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Chooses channels for each event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "kebab-case")]
pub enum Selector {
    /// Every channel.
    Replicating {
        /// Channels that are skipped when full, instead of holding the source back.
        #[serde(default)]
        optional: Vec<String>,
    },
    /// The channels that a header's value maps to.
    Multiplexing {
        /// The header to look at.
        header: String,
        /// Channels by header value.
        #[serde(default)]
        mapping: BTreeMap<String, Vec<String>>,
        /// Channels for any other value. With `[]`, such events are dropped and counted. Default:
        /// they become dead letters.
        default: Option<Vec<String>>,
        /// Further channels by header value, which are skipped when full.
        #[serde(default)]
        optional: BTreeMap<String, Vec<String>>,
    },
    /// One channel, each in turn.
    LoadBalancing {},
}

impl Default for Selector {
    fn default() -> Self {
        Self::Replicating { optional: vec![] }
    }
}

/// A log on disk that survives crashes and power loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FileChannel {
    /// The log goes in a subdirectory of this one. Default: in the data directory.
    pub dir: Option<PathBuf>,
    /// The most events that may wait for a sink to take them. Default: no limit but `max-size`.
    pub capacity: Option<u64>,
    /// The most disk that the channel's own unpublished events may take. Its log may take up to
    /// twice as much.
    pub max_size: Size,
    /// Sources are held back while the disk has less than this free.
    pub min_free_space: Size,
}

impl Default for FileChannel {
    fn default() -> Self {
        Self {
            dir: None,
            capacity: None,
            max_size: Size::mebibytes(20 << 10),
            min_free_space: Size::mebibytes(256),
        }
    }
}

/// A queue in memory. After a crash, sources that can be reread repeat what was not published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MemoryChannel {
    /// The most events that may wait for a sink to take them. Default: no limit but `max-size`.
    pub capacity: Option<u64>,
    /// The most memory that unpublished events may hold.
    pub max_size: Size,
}

impl Default for MemoryChannel {
    fn default() -> Self {
        Self {
            capacity: None,
            max_size: Size::mebibytes(32),
        }
    }
}

/// Keeps no events, since Kafka does. Agents may come and go, and each event lands exactly once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DirectChannel {
    /// Where the agents of the group store their intents: a URL that they can all write with the
    /// sink's login. Default: `_flumewasm` at the sink's destination. A `hive` sink has no
    /// default, nor has an `iceberg` sink whose namespace is chosen by an escape or has no location.
    pub dir: Option<String>,
}

/// Sinks of which one at a time takes events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SinkGroup {
    /// The members; for failover, the preferred one first.
    pub sinks: Vec<String>,
    /// How the working member is chosen.
    pub policy: GroupPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GroupPolicy {
    /// The first member that is healthy.
    Failover,
    /// Each healthy member in turn.
    LoadBalance,
}

/// The store of events that cannot be processed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DeadLetters {
    /// Past this size, sources are held back until letters are replayed or purged.
    pub max_size: Size,
    /// A channel, which no source feeds, that gets each letter as an event of JSON with its reason
    /// and origin. Default: letters stay in the data directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self {
            channel: None,
            max_size: Size::mebibytes(1024),
        }
    }
}

impl Validate for FileChannel {
    fn validate(&self) -> Checked {
        positive("capacity", self.capacity.unwrap_or(1))?;
        positive("max-size", self.max_size.0)
    }
}

impl Validate for MemoryChannel {
    fn validate(&self) -> Checked {
        positive("capacity", self.capacity.unwrap_or(1))?;
        positive("max-size", self.max_size.0)
    }
}

impl Validate for DirectChannel {
    fn validate(&self) -> Checked {
        let is_url = |dir: &String| dir.contains("://") && dir.len() <= 256;
        let advice = "give a URL of at most 256 bytes, such as `s3://lake/flumewasm` or `file:///mnt/shared`";
        require(self.dir.as_ref().is_none_or(is_url), "dir", advice)
    }
}

impl Validate for DeadLetters {
    fn validate(&self) -> Checked {
        positive("max-size", self.max_size.0)
    }
}

fn positive(key: &'static str, amount: u64) -> Checked {
    require(amount > 0, key, "must be more than zero")
}
