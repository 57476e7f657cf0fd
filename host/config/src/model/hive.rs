//! The Hive sink and the metastore.

use flumewasm_template::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::storage::{Kerberos, Time, TimeSource};
use super::table::Rows;
use super::{Size, Span};

type Invalid = (&'static str, String);

/// Lands events as rows of a Hive table, in the format and place that the metastore gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HiveSink {
    /// Where the metastore listens.
    pub metastore: Metastore,
    /// The table's database.
    #[serde(default = "default_database")]
    pub database: String,
    /// The table's name.
    pub table: String,
    /// A value for each of the table's partition columns, in their order. Escapes such as
    /// `%Y%m%d` and `%{header}` apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition: Vec<String>,
    /// How escapes tell the time.
    #[serde(default)]
    pub time: Time,
    /// Whether a missing partition is created. If not, its events wait until it exists.
    #[serde(default = "yes")]
    pub create_partitions: bool,
    /// How a body becomes a row.
    pub rows: Rows,
    /// When a partition's new rows become visible.
    #[serde(default)]
    pub commit: Commit,
    /// The most partitions being written at once. To start one more, the oldest is committed.
    #[serde(default = "default_max_open_partitions")]
    pub max_open_partitions: usize,
    /// How often open transactions are kept alive. Keep it well below `hive.txn.timeout`.
    #[serde(default = "default_heartbeat")]
    pub heartbeat: Span,
    /// How long one call to HDFS may take before it is given up and tried again.
    #[serde(default = "default_hdfs_timeout")]
    pub timeout: Span,
    /// Who to log in as, on a secured cluster. The default is whoever holds the ticket cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kerberos: Option<Kerberos>,
    /// The user on whose behalf partitions and files are made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy_user: Option<String>,
}

/// A Hive metastore's Thrift service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Metastore {
    /// Its servers, as in `hive.metastore.uris`: `thrift://host:9083`. When one fails, the next
    /// is tried.
    pub addresses: Vec<String>,
    /// The servers' Kerberos principal, as in `hive.metastore.kerberos.principal`:
    /// `hive/_HOST@EXAMPLE.COM`. Setting it turns Kerberos on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// How long a server may take to accept a connection.
    #[serde(default = "default_connect_timeout")]
    pub connect_timeout: Span,
    /// How long a server may take to answer one call.
    #[serde(default = "default_call_timeout")]
    pub timeout: Span,
}

/// A partition's new rows are committed at the first limit they reach.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Commit {
    /// The bytes of their events' bodies. Zero turns this limit off.
    pub size: Size,
    /// Their number. Zero turns this limit off.
    pub count: u64,
    /// The time since the first of them was written.
    pub interval: Span,
}

fn yes() -> bool {
    true
}

fn default_database() -> String {
    "default".into()
}

fn default_max_open_partitions() -> usize {
    100
}

fn default_heartbeat() -> Span {
    Span::seconds(60)
}

fn default_hdfs_timeout() -> Span {
    Span::seconds(90)
}

fn default_connect_timeout() -> Span {
    Span::seconds(10)
}

fn default_call_timeout() -> Span {
    Span::seconds(60)
}

impl Default for Commit {
    fn default() -> Self {
        Self {
            size: Size::mebibytes(256),
            count: 0,
            interval: Span::seconds(60),
        }
    }
}

fn require(holds: bool, key: &'static str, otherwise: &str) -> Result<(), Invalid> {
    holds.then_some(()).ok_or_else(|| (key, otherwise.into()))
}

const POSITIVE: &str = "this must be more than zero";

/// Whether Hive allows `name` for a database or a table.
pub fn is_hive_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    (1..=256).contains(&name.len()) && name.bytes().all(allowed)
}

/// The host and port in `thrift://host:port`. The scheme and the port may be left out.
pub fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let address = address.trim().trim_end_matches('/');
    let authority = match address.split_once("://") {
        Some((scheme, rest)) => scheme.eq_ignore_ascii_case("thrift").then_some(rest)?,
        None => address,
    };
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()?),
        _ => (authority, 9083),
    };
    let (host, others) = match host.strip_prefix('[') {
        Some(bracketed) => (bracketed.strip_suffix(']')?, ":."),
        None => (host, "-._"),
    };
    let legal = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
    (!host.is_empty() && host.chars().all(legal) && port > 0).then_some((host, port))
}

impl Metastore {
    /// These servers, with every default.
    pub fn new(addresses: Vec<String>) -> Self {
        Self {
            addresses,
            principal: None,
            connect_timeout: default_connect_timeout(),
            timeout: default_call_timeout(),
        }
    }

    /// An error's key begins with `metastore.`.
    pub fn validate(&self) -> Result<(), Invalid> {
        let key = "metastore.addresses";
        let example = "\"thrift://host:9083\"";
        if self.addresses.is_empty() {
            return Err((key, format!("name a server, such as {example}")));
        }
        if let Some(bad) = self.addresses.iter().find(|a| host_and_port(a).is_none()) {
            return Err((key, format!("{bad:?} is not one address like {example}")));
        }
        let has_host = self.principal.as_ref().is_none_or(|p| p.contains('/'));
        let advice = "give the service and its host, as in \"hive/_HOST@EXAMPLE.COM\"";
        require(has_host, "metastore.principal", advice)?;
        let key = "metastore.connect-timeout";
        require(!self.connect_timeout.0.is_zero(), key, POSITIVE)?;
        require(!self.timeout.0.is_zero(), "metastore.timeout", POSITIVE)
    }
}

impl HiveSink {
    /// A sink for a table of the `default` database, with every default.
    pub fn new(metastore: Metastore, table: impl Into<String>, rows: Rows) -> Self {
        Self {
            metastore,
            database: default_database(),
            table: table.into(),
            partition: Vec::new(),
            time: Time::default(),
            create_partitions: true,
            rows,
            commit: Commit::default(),
            max_open_partitions: default_max_open_partitions(),
            heartbeat: default_heartbeat(),
            timeout: default_hdfs_timeout(),
            kerberos: None,
            proxy_user: None,
        }
    }

    /// Whether an event without a `timestamp` header would become a dead letter.
    pub fn needs_timestamp(&self) -> bool {
        let timed = |text: &String| Template::parse(text).is_ok_and(|t| t.needs_timestamp());
        self.time.from == TimeSource::Event && self.partition.iter().any(timed)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        self.metastore.validate()?;
        let advice = "use only letters, digits and `_`";
        require(is_hive_name(&self.database), "database", advice)?;
        let advice = "use only letters, digits and `_`; the database has a setting of its own";
        require(is_hive_name(&self.table), "table", advice)?;
        for value in &self.partition {
            Template::parse(value).map_err(|error| ("partition", error.to_string()))?;
        }
        self.time.clock()?;
        self.rows.validate().map_err(|(_, why)| ("rows", why))?;
        let advice = "the metastore gives the columns: remove this";
        require(self.rows.columns.is_none(), "rows.columns", advice)?;
        let interval = self.commit.interval.0;
        require(!interval.is_zero(), "commit.interval", POSITIVE)?;
        let most = self.max_open_partitions;
        require(most > 0, "max-open-partitions", POSITIVE)?;
        require(!self.heartbeat.0.is_zero(), "heartbeat", POSITIVE)?;
        require(!self.timeout.0.is_zero(), "timeout", POSITIVE)
    }
}

#[cfg(test)]
mod tests {
    use super::host_and_port;

    #[test]
    fn an_address_may_leave_out_its_scheme_and_port() {
        assert_eq!(host_and_port(" Thrift://hms-1:90/ "), Some(("hms-1", 90)));
        assert_eq!(host_and_port("hms.local"), Some(("hms.local", 9083)));
        assert_eq!(host_and_port("thrift://[::1]"), Some(("::1", 9083)));
        assert_eq!(host_and_port("[::1]:1"), Some(("::1", 1)));
    }

    #[test]
    fn anything_but_one_thrift_address_is_refused() {
        for address in ["", "jdbc:hive2://h:10000", "h:x", "h:0", "a:1,b:2", "h/p"] {
            assert_eq!(host_and_port(address), None, "{address}");
        }
    }
}
