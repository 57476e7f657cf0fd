//! Network sources and the Avro sink.

use std::collections::BTreeMap;

use flumewasm_settings::{
    AtKey, Checked, Size, Span, Validate, charset, check_count, check_interval, require,
};
use flumewasm_tls::settings::Tls;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LOOPBACK: &str = "127.0.0.1";

/// What the senders to one source may take of the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ListenerLimits {
    /// The most connections at once. Further ones are closed at once.
    pub connections: usize,
    /// A connection that sends nothing for this long is closed. Default: an hour for `avro` and
    /// `http`, and never for `netcat` and `syslog-tcp`, whose senders may not notice.
    pub idle_timeout: Option<Span>,
    /// The most memory that all connections together may hold in large unfinished messages.
    /// It is raised to fit one message of the largest size.
    pub memory: Size,
}

impl Default for ListenerLimits {
    fn default() -> Self {
        Self {
            connections: 512,
            idle_timeout: None,
            memory: Size::mebibytes(128),
        }
    }
}

impl ListenerLimits {
    fn validate(&self) -> Checked {
        check_count("limits.connections", Some(self.connections))?;
        (self.idle_timeout).map_or(Ok(()), |span| check_interval("limits.idle-timeout", span))
    }
}

/// Admits or refuses peers. In a pattern, `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PeerRule {
    /// Admits IP addresses that match a pattern such as `10.1.*`, or are in a network such as
    /// `10.1.0.0/16`.
    Allow(String),
    /// Refuses IP addresses that match a pattern or are in a network.
    Deny(String),
    /// Admits peers whose host name matches. `localhost` matches this machine.
    AllowName(String),
    /// Refuses peers whose host name matches.
    DenyName(String),
}

/// Takes one event per line over TCP, and answers `OK` once it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct NetcatSource {
    /// The address to listen on. `0.0.0.0` opens the port to other machines.
    pub bind: String,
    /// The port to listen on. Required.
    pub port: u16,
    /// The most characters in a line, its line feed included. A longer one is a dead letter.
    pub max_line_length: usize,
    /// Whether to answer each stored line with `OK`.
    pub acknowledge: bool,
    /// The senders' character set, which is converted to UTF-8. Default: bytes pass unchanged.
    pub charset: Option<String>,
    /// Whether a carriage return before the line feed stays in the body, as it does in Flume.
    pub keep_carriage_return: bool,
    /// Who may connect. The first rule that matches decides; with none, the peer is admitted.
    pub peers: Vec<PeerRule>,
    /// Limits on connections, idleness and memory.
    pub limits: ListenerLimits,
}

impl Default for NetcatSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            port: 0,
            max_line_length: 1 << 20,
            acknowledge: true,
            charset: None,
            keep_carriage_return: false,
            peers: vec![],
            limits: ListenerLimits::default(),
        }
    }
}

impl Validate for NetcatSource {
    fn validate(&self) -> Checked {
        check_port("port", self.port)?;
        require(
            (1..=64 << 20).contains(&self.max_line_length),
            "max-line-length",
            "must be between 1 and 67108864",
        )?;
        check_charset("charset", self.charset.as_ref())?;
        self.limits.validate()
    }
}

/// Takes one event per line of each UDP datagram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct NetcatUdpSource {
    /// The address to listen on. `0.0.0.0` opens the port to other machines.
    pub bind: String,
    /// The port to listen on. Required.
    pub port: u16,
    /// A header to hold the sender's address, spelt `/ip:port` as in Flume.
    pub remote_address_header: Option<String>,
}

impl Default for NetcatUdpSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            port: 0,
            remote_address_header: None,
        }
    }
}

impl Validate for NetcatUdpSource {
    fn validate(&self) -> Checked {
        check_port("port", self.port)
    }
}

/// How an Avro connection is compressed. Both ends must agree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AvroCompression {
    /// No compression.
    None,
    /// As one zlib stream in each direction.
    Deflate,
}

/// Takes batches from an Avro sink, ours or Flume's, or from Flume's client library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AvroSource {
    /// The address to listen on. `0.0.0.0` opens the port to other machines.
    pub bind: String,
    /// The port to listen on. Required.
    pub port: u16,
    /// Must be the same as the senders'.
    pub compression: AvroCompression,
    /// Serves TLS with this key and certificate.
    pub tls: Option<Tls>,
    /// The largest call, after decompression. A larger one is refused. At most 512 MiB.
    pub max_frame_size: Size,
    /// Who may connect. The first rule that matches decides; with none, the peer is admitted.
    pub peers: Vec<PeerRule>,
    /// Limits on connections, idleness and memory.
    pub limits: ListenerLimits,
}

impl Default for AvroSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            port: 0,
            compression: AvroCompression::None,
            tls: None,
            max_frame_size: Size::mebibytes(64),
            peers: vec![],
            limits: ListenerLimits::default(),
        }
    }
}

impl Validate for AvroSource {
    fn validate(&self) -> Checked {
        check_port("port", self.port)?;
        check_message_size("max-frame-size", self.max_frame_size)?;
        self.tls.iter().try_for_each(Tls::validate_server)?;
        self.limits.validate()
    }
}

/// How the body of an HTTP request becomes events.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HttpFormat {
    /// An array of events: `[{"headers": {"k": "v"}, "body": "text"}]`.
    Json,
    /// Any JSON values, one on each line or all in one array. Each is the body of one event.
    JsonLines,
    /// One event, with the query's parameters as its headers.
    Blob,
}

/// Takes events from HTTP requests, and answers 200 once they are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HttpSource {
    /// The address to listen on. `0.0.0.0` opens the port to other machines.
    pub bind: String,
    /// The port to listen on. Required.
    pub port: u16,
    /// How a request's body becomes events.
    pub format: HttpFormat,
    /// For `blob`: query parameters without which a request is refused.
    pub required_parameters: Vec<String>,
    /// For `blob`: a header to hold the request's content type.
    pub content_type_header: Option<String>,
    /// Serves TLS with this key and certificate.
    pub tls: Option<Tls>,
    /// The largest request body, after decompression. A larger one is answered with 413. At most 512 MiB.
    pub max_request_size: Size,
    /// Who may connect. The first rule that matches decides; with none, the peer is admitted.
    pub peers: Vec<PeerRule>,
    /// Limits on connections, idleness and memory.
    pub limits: ListenerLimits,
}

impl Default for HttpSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            port: 0,
            format: HttpFormat::Json,
            required_parameters: vec![],
            content_type_header: None,
            tls: None,
            max_request_size: Size::mebibytes(32),
            peers: vec![],
            limits: ListenerLimits::default(),
        }
    }
}

impl Validate for HttpSource {
    fn validate(&self) -> Checked {
        check_port("port", self.port)?;
        check_message_size("max-request-size", self.max_request_size)?;
        require(
            self.format == HttpFormat::Blob
                || self.required_parameters.is_empty() && self.content_type_header.is_none(),
            "format",
            "must be \"blob\" for required-parameters or content-type-header to apply",
        )?;
        self.tls.iter().try_for_each(Tls::validate_server)?;
        self.limits.validate()
    }
}

/// A part of a syslog message's beginning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SyslogField {
    /// The whole message as it came.
    All,
    /// `<13>`
    Priority,
    /// The `1` of RFC 5424.
    Version,
    /// The time, as it was written.
    Timestamp,
    /// The host that the message names.
    Hostname,
}

/// Takes syslog messages over TCP, ended by line feeds or NULs, or preceded by their lengths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SyslogTcpSource {
    /// The address to listen on. `0.0.0.0` opens the ports to other machines.
    pub bind: String,
    /// The ports to listen on. Required.
    pub ports: Vec<u16>,
    /// A longer message is cut into several events. In all but the last, the header
    /// `flume.syslog.status` is `Incomplete`.
    pub max_message_size: Size,
    /// The parts that stay in the body, besides becoming headers.
    pub keep_fields: Vec<SyslogField>,
    /// The time zone of times that name none, such as `Asia/Shanghai`. Default: the agent's.
    pub zone: Option<String>,
    /// A header to hold the sender's IP address.
    pub client_ip_header: Option<String>,
    /// A header to hold the sender's host name.
    pub client_hostname_header: Option<String>,
    /// A header to hold the port that took the message.
    pub port_header: Option<String>,
    /// Spells two headers `Priority` and `Version`, as Flume's `multiport_syslogtcp` does.
    pub capitalise_headers: bool,
    /// The senders' character set, which is converted to UTF-8. Default: bytes pass unchanged.
    pub charset: Option<String>,
    /// Character sets by port number, in place of `charset`.
    pub port_charsets: BTreeMap<String, String>,
    /// Serves TLS with this key and certificate.
    pub tls: Option<Tls>,
    /// Who may connect. The first rule that matches decides; with none, the peer is admitted.
    pub peers: Vec<PeerRule>,
    /// Limits on connections, idleness and memory.
    pub limits: ListenerLimits,
}

impl Default for SyslogTcpSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            ports: vec![],
            max_message_size: Size(64 << 10),
            keep_fields: vec![],
            zone: None,
            client_ip_header: None,
            client_hostname_header: None,
            port_header: None,
            capitalise_headers: false,
            charset: None,
            port_charsets: BTreeMap::new(),
            tls: None,
            peers: vec![],
            limits: ListenerLimits::default(),
        }
    }
}

impl Validate for SyslogTcpSource {
    fn validate(&self) -> Checked {
        let ports = &self.ports;
        require(
            !ports.is_empty(),
            "ports",
            "name the ports to listen on, as in ports = [5140]",
        )?;
        for (index, port) in ports.iter().enumerate() {
            check_port("ports", *port)?;
            let twice = format!("{port} is listed twice");
            require(!ports[..index].contains(port), "ports", &twice)?;
        }
        for (port, name) in &self.port_charsets {
            let listed = ports.iter().any(|listed| listed.to_string() == *port);
            let unlisted = format!("{port:?} is not one of the ports");
            require(listed, "port-charsets", &unlisted)?;
            check_charset("port-charsets", Some(name))?;
        }
        check_message_size("max-message-size", self.max_message_size)?;
        check_zone(self.zone.as_deref())?;
        check_charset("charset", self.charset.as_ref())?;
        self.tls.iter().try_for_each(Tls::validate_server)?;
        self.limits.validate()
    }
}

/// Takes one syslog message per UDP datagram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SyslogUdpSource {
    /// The address to listen on. `0.0.0.0` opens the port to other machines.
    pub bind: String,
    /// The port to listen on. Required.
    pub port: u16,
    /// The parts that stay in the body, besides becoming headers.
    pub keep_fields: Vec<SyslogField>,
    /// The time zone of times that name none, such as `Asia/Shanghai`. Default: the agent's.
    pub zone: Option<String>,
    /// A header to hold the sender's IP address.
    pub client_ip_header: Option<String>,
    /// A header to hold the sender's host name.
    pub client_hostname_header: Option<String>,
    /// The senders' character set, which is converted to UTF-8. Default: bytes pass unchanged.
    pub charset: Option<String>,
}

impl Default for SyslogUdpSource {
    fn default() -> Self {
        Self {
            bind: LOOPBACK.into(),
            port: 0,
            keep_fields: vec![],
            zone: None,
            client_ip_header: None,
            client_hostname_header: None,
            charset: None,
        }
    }
}

impl Validate for SyslogUdpSource {
    fn validate(&self) -> Checked {
        check_port("port", self.port)?;
        check_zone(self.zone.as_deref())?;
        check_charset("charset", self.charset.as_ref())
    }
}

/// Sends batches to an Avro source, ours or Flume's. A crash may repeat the batch in flight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AvroSink {
    /// The receiver's name or address. Required.
    pub host: String,
    /// The receiver's port. Required.
    pub port: u16,
    /// The most events in one call. A call that the receiver refuses is halved.
    pub batch_size: usize,
    /// How long to wait for a connection.
    pub connect_timeout: Span,
    /// How long to wait for the answer to a call.
    pub request_timeout: Span,
    /// Connects anew this often, to spread over a load balancer. Default: never.
    pub reconnect_interval: Option<Span>,
    /// Must be the same as the receiver's.
    pub compression: AvroCompression,
    /// From 0, which only stores, to 9, the smallest.
    pub compression_level: u32,
    /// Connects with TLS.
    pub tls: Option<Tls>,
}

impl Default for AvroSink {
    fn default() -> Self {
        Self {
            host: String::new(),
            port: 0,
            batch_size: 4096,
            connect_timeout: Span::seconds(20),
            request_timeout: Span::seconds(20),
            reconnect_interval: None,
            compression: AvroCompression::None,
            compression_level: 6,
            tls: None,
        }
    }
}

impl Validate for AvroSink {
    fn validate(&self) -> Checked {
        require(!self.host.is_empty(), "host", "name the receiving machine")?;
        check_port("port", self.port)?;
        check_count("batch-size", Some(self.batch_size))?;
        check_interval("connect-timeout", self.connect_timeout)?;
        check_interval("request-timeout", self.request_timeout)?;
        self.tls.iter().try_for_each(Tls::validate)?;
        let level = self.compression_level;
        require(level <= 9, "compression-level", "must be from 0 to 9")
    }
}

fn check_port(key: &'static str, port: u16) -> Checked {
    require(port != 0, key, "give a port from 1 to 65535")
}

fn check_message_size(key: &'static str, size: Size) -> Checked {
    let allowed = Size(1)..=Size::mebibytes(512);
    require(
        allowed.contains(&size),
        key,
        "must be between 1 byte and 512MiB",
    )
}

fn check_charset(key: &'static str, name: Option<&String>) -> Checked {
    name.map_or(Ok(()), |name| charset(name).map(drop).at_key(key))
}

fn check_zone(name: Option<&str>) -> Checked {
    if name.is_some() {
        flumewasm_template::zone(name).at_key("zone")?;
    }
    Ok(())
}
