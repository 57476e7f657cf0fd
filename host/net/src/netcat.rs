//! One event per line.
//!
//! Lines that arrive together share a batch and a sync, and are then each answered in order. A
//! full channel slows the sender; it is never told to try again.

use std::io::{self, Write};
use std::sync::Arc;

use flumewasm_config::model::net::{NetcatSource, NetcatUdpSource};
use flumewasm_event::{Intake, Source};

use crate::gather::Charset;
use crate::listener::{Connection, Hangup, Listener, Socket};
use crate::udp::Receiver;

/// The most bytes that a character takes, in any supported character set.
const WIDEST_CHARACTER: usize = 4;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The `netcat` source.
pub struct Netcat {
    listener: Listener,
    protocol: Protocol,
}

struct Protocol {
    settings: NetcatSource,
    charset: Charset,
}

impl Netcat {
    pub fn new(settings: &NetcatSource) -> anyhow::Result<Self> {
        let NetcatSource {
            bind,
            port,
            peers,
            limits,
            ..
        } = settings;
        let largest = settings.max_line_length * WIDEST_CHARACTER;
        Ok(Self {
            listener: Listener::new(bind, &[*port], peers, limits, largest)?,
            protocol: Protocol {
                settings: settings.clone(),
                charset: Charset::new(settings.charset.as_ref())?,
            },
        })
    }
}

impl Source for Netcat {
    fn bind(&mut self) -> anyhow::Result<()> {
        self.listener.bind()
    }

    fn run(&mut self, intake: &Arc<dyn Intake>) -> anyhow::Result<()> {
        let protocol = &self.protocol;
        (self.listener).serve(&**intake, |socket, peer| protocol.converse(socket, peer))
    }
}

impl Protocol {
    fn converse(&self, mut socket: Socket<'_>, peer: &mut Connection<'_>) -> Result<(), Hangup> {
        let (inbox, gather) = (&mut peer.inbox, &mut peer.gather);
        let most = self.settings.max_line_length;
        let (mut searched, mut is_first) = (0, true);
        while inbox.fill(&mut socket)? {
            let bytes = inbox.bytes();
            let (mut start, mut lines, mut too_long) = (0, 0, false);
            for end in memchr::memchr_iter(b'\n', &bytes[searched..]).map(|at| searched + at) {
                let mut line = &bytes[start..end];
                if std::mem::take(&mut is_first) {
                    line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
                }
                if !self.settings.keep_carriage_return {
                    line = line.strip_suffix(b"\r").unwrap_or(line);
                }
                let body = self.charset.decode(line);
                too_long = self.is_too_long(&body);
                if too_long {
                    break;
                }
                let (batch, origin) = gather.next();
                batch.push(origin, &body);
                if gather.is_full() {
                    gather.submit()?;
                }
                (start, lines) = (end + 1, lines + 1);
            }
            searched = bytes.len() - start;
            inbox.consume(start);
            gather.submit()?;
            if self.settings.acknowledge && lines > 0 {
                gather.confirm()?;
                answer(&mut socket, &b"OK\n".repeat(lines))?;
            }
            if too_long || searched >= most * WIDEST_CHARACTER {
                let reason =
                    format!("Event exceeds the maximum length ({most} chars, including newline)");
                answer(&mut socket, format!("FAILED: {reason}\n").as_bytes())?;
                let reason = format!("a line is longer than `max-line-length` ({most})");
                return Err(Hangup::Refused(reason));
            }
        }
        if !inbox.bytes().is_empty() {
            let reason = "the sender closed the connection before it ended this line";
            gather.reject(Vec::new(), inbox.bytes(), reason.into());
        }
        gather.submit()
    }

    #[inline]
    fn is_too_long(&self, body: &[u8]) -> bool {
        let most = self.settings.max_line_length;
        let characters = || body.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        body.len() >= most && characters() >= most
    }
}

/// A sender that closes without reading its answers has still sent lines worth reading.
fn answer(socket: &mut Socket<'_>, text: &[u8]) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    match socket.write_all(text) {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
        written => written,
    }
}

/// The `netcat-udp` source.
pub struct NetcatUdp {
    receiver: Receiver,
    remote_address_header: Option<String>,
}

impl NetcatUdp {
    pub fn new(settings: &NetcatUdpSource) -> anyhow::Result<Self> {
        Ok(Self {
            receiver: Receiver::new(&settings.bind, settings.port),
            remote_address_header: settings.remote_address_header.clone(),
        })
    }
}

impl Source for NetcatUdp {
    fn bind(&mut self) -> anyhow::Result<()> {
        self.receiver.bind().map(drop)
    }

    fn run(&mut self, intake: &Arc<dyn Intake>) -> anyhow::Result<()> {
        self.receiver.serve(&**intake, |datagram, peer, gather| {
            let (batch, origin) = gather.next();
            if let Some(name) = &self.remote_address_header {
                batch.add_header(name, &format!("/{peer}"));
            }
            let end = memchr::memchr(b'\n', datagram).unwrap_or(datagram.len());
            batch.push(origin, &datagram[..end]);
        })
    }
}

#[cfg(test)]
mod tests;
