//! Accepts TCP connections within limits, and serves each on a thread of its own.
//!
//! Ports stay bound from [`Listener::bind`] until it is dropped, also between runs.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use flumewasm_config::model::net::{ListenerLimits, PeerRule};
use flumewasm_event::{Intake, Misconfigured, Refusal};
use openssl::ssl::{Ssl, SslAcceptor, SslStream};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::gather::Gather;
use crate::inbox::{Budget, Inbox};
use crate::peers::Peers;

/// The longest that the order to stop goes unnoticed.
pub(crate) const STOP_LATENCY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};
/// How long a peer has to read its last answer.
const FAREWELL: Duration = Duration::from_secs(2);
/// Refusals are all counted, but logged no closer than this.
const LOG_SPACING: Duration = Duration::from_secs(1);

pub(crate) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// Why a connection ends early.
#[derive(Debug)]
pub(crate) enum Hangup {
    /// The network failed, the peer fell idle, or the source is stopping.
    Closed(io::Error),
    /// The peer broke the protocol or a limit.
    Refused(String),
    Broken(Refusal),
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::OutOfMemory => {
                Self::Refused(error.to_string())
            }
            _ => Self::Closed(error),
        }
    }
}

/// What a protocol gets for each peer, besides the socket.
pub(crate) struct Connection<'a> {
    pub peer: SocketAddr,
    pub port: u16,
    pub inbox: Inbox<'a>,
    pub gather: Gather<'a>,
}

/// A socket that reads nothing more once its source is stopping.
pub(crate) struct Socket<'a> {
    tcp: &'a TcpStream,
    closing: &'a AtomicBool,
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tcp.read(buffer)?;
        match self.closing.load(Ordering::Relaxed) {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(count),
        }
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tcp.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Serves TLS on `stream`, if there is a key to serve it with.
pub(crate) fn secure<'a>(
    stream: impl Stream + 'a,
    acceptor: Option<&SslAcceptor>,
) -> Result<Box<dyn Stream + 'a>, Hangup> {
    let Some(acceptor) = acceptor else {
        return Ok(Box::new(stream));
    };
    let secured = Ssl::new(acceptor.context()).and_then(|ssl| SslStream::new(ssl, stream));
    let mut secured = secured.map_err(io::Error::other)?;
    let failed = |error| Hangup::Refused(format!("the TLS handshake failed: {error}"));
    secured.accept().map_err(failed)?;
    Ok(Box::new(secured))
}

pub(crate) fn cannot_listen(address: &str, port: u16, error: &io::Error) -> anyhow::Error {
    let advice = "free the port, or change the source's `bind` or `port`";
    Misconfigured(format!(
        "cannot listen on {address}:{port}: {error}; {advice}"
    ))
    .into()
}

pub(crate) struct Listener {
    address: String,
    ports: Vec<u16>,
    peers: Peers,
    limits: ListenerLimits,
    /// The most that one connection's inbox may hold.
    largest_message: usize,
    sockets: Vec<TcpListener>,
}

/// What the connections of one run share.
struct Shared<'a> {
    intake: &'a dyn Intake,
    budget: Budget,
    open: Mutex<HashMap<u64, Arc<TcpStream>>>,
    closing: AtomicBool,
    broken: Mutex<Option<Refusal>>,
    last_logged: Mutex<Option<Instant>>,
}

impl Listener {
    pub fn new(
        address: &str,
        ports: &[u16],
        peers: &[PeerRule],
        limits: &ListenerLimits,
        largest_message: usize,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            address: address.into(),
            ports: ports.into(),
            peers: Peers::new(peers)?,
            limits: limits.clone(),
            largest_message,
            sockets: Vec::new(),
        })
    }

    pub fn bind(&mut self) -> anyhow::Result<()> {
        for &port in &self.ports[self.sockets.len()..] {
            let socket = TcpListener::bind((&*self.address, port));
            let socket = socket.map_err(|error| cannot_listen(&self.address, port, &error))?;
            socket.set_nonblocking(true)?;
            self.sockets.push(socket);
        }
        Ok(())
    }

    /// Runs `protocol` for each peer until told to stop, and then ends every connection.
    pub fn serve<P>(&mut self, intake: &dyn Intake, protocol: P) -> anyhow::Result<()>
    where
        P: Fn(Socket<'_>, &mut Connection<'_>) -> Result<(), Hangup> + Sync,
    {
        intake.set_lag(0);
        if intake.once() {
            return Ok(());
        }
        self.bind()?;
        let shared = Shared {
            intake,
            budget: Budget::new((self.limits.memory.0 as usize).max(self.largest_message)),
            open: Mutex::default(),
            closing: AtomicBool::new(false),
            broken: Mutex::default(),
            last_logged: Mutex::default(),
        };
        let (this, shared, protocol) = (&*self, &shared, &protocol);
        thread::scope(|scope| {
            let mut serial = 0;
            while !intake.stopping() && shared.broken.lock().is_none() {
                for (tcp, peer) in this.accept(shared) {
                    serial += 1;
                    let tcp = Arc::new(tcp);
                    shared.open.lock().insert(serial, tcp.clone());
                    let thread = thread::Builder::new().name("connection".into());
                    let spawned = thread.spawn_scoped(scope, move || {
                        this.converse(&tcp, peer, shared, protocol);
                        shared.open.lock().remove(&serial);
                    });
                    if let Err(error) = spawned.context("cannot start a thread for a connection") {
                        shared.open.lock().remove(&serial);
                        intake.report(&error);
                    }
                }
            }
            shared.close_all();
        });
        let broken = shared.broken.lock().take();
        broken.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// Waits briefly for connections, and returns those that there is room for.
    fn accept(&self, shared: &Shared<'_>) -> Vec<(TcpStream, SocketAddr)> {
        let waiting = |socket| PollFd::new(socket, PollFlags::IN);
        let mut sockets: Vec<PollFd<'_>> = self.sockets.iter().map(waiting).collect();
        let mut accepted = Vec::new();
        if poll(&mut sockets, Some(&STOP_LATENCY)).unwrap_or(0) == 0 {
            return accepted;
        }
        let most = self.limits.connections;
        for socket in &self.sockets {
            match socket.accept() {
                Ok((tcp, peer)) if shared.open.lock().len() + accepted.len() >= most => {
                    shared.refuse(&tcp, peer, &format!("`limits.connections` is {most}"));
                }
                Ok(connection) => accepted.push(connection),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => {
                    // Most likely out of descriptors, which asking again at once will not mend.
                    let fault = anyhow!("cannot accept a connection: {error}");
                    shared.intake.report(&fault);
                    shared.intake.rest(Duration::from_millis(100));
                }
            }
        }
        accepted
    }

    fn converse<P>(&self, tcp: &TcpStream, peer: SocketAddr, shared: &Shared<'_>, protocol: &P)
    where
        P: Fn(Socket<'_>, &mut Connection<'_>) -> Result<(), Hangup>,
    {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        if !self.peers.admit(peer.ip()) {
            return shared.refuse(tcp, peer, "a rule in `peers` denies it");
        }
        shared.intake.count("connections", 1);
        let closing = &shared.closing;
        let served = self.prepare(tcp).map_err(Hangup::from).and_then(|local| {
            let mut connection = Connection {
                peer,
                port: local.port(),
                inbox: Inbox::new(&shared.budget, self.largest_message),
                gather: Gather::new(shared.intake, peer.to_string()),
            };
            protocol(Socket { tcp, closing }, &mut connection)
        });
        match served {
            Ok(()) => {}
            Err(Hangup::Closed(error)) => tracing::debug!(%peer, %error, "a connection ended"),
            Err(Hangup::Refused(reason)) => {
                shared.refuse(tcp, peer, &reason);
                linger(Socket { tcp, closing });
            }
            Err(Hangup::Broken(refusal)) => *shared.broken.lock() = Some(refusal),
        }
    }

    fn prepare(&self, tcp: &TcpStream) -> io::Result<SocketAddr> {
        tcp.set_nonblocking(false)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(self.limits.idle_timeout.0))?;
        tcp.set_write_timeout(Some(self.limits.idle_timeout.0))?;
        tcp.local_addr()
    }
}

impl Shared<'_> {
    /// This is no fault of the source, or any stranger could make the agent look stuck.
    fn refuse(&self, tcp: &TcpStream, peer: SocketAddr, reason: &str) {
        self.intake.count("connections_refused", 1);
        let mut last_logged = self.last_logged.lock();
        if last_logged.is_none_or(|time| time.elapsed() >= LOG_SPACING) {
            *last_logged = Some(Instant::now());
            let source = self.intake.name();
            let port = tcp.local_addr().map_or(0, |local| local.port());
            tracing::warn!(source, port, "closed the connection from {peer}: {reason}");
        }
    }

    /// Lets each connection answer what it has stored, but read no more.
    fn close_all(&self) {
        let shut_down = |how| {
            for tcp in self.open.lock().values() {
                // It fails only if the peer has gone already.
                let _ = tcp.shutdown(how);
            }
        };
        self.closing.store(true, Ordering::Relaxed);
        shut_down(Shutdown::Read);
        let deadline = Instant::now() + FAREWELL;
        while !self.open.lock().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        shut_down(Shutdown::Both);
    }
}

/// Discards input for a moment. Closing with some unread would reset the connection, and the peer
/// might never see why it was refused.
fn linger(mut socket: Socket<'_>) {
    let deadline = Instant::now() + FAREWELL;
    let tcp = socket.tcp;
    if tcp.shutdown(Shutdown::Write).is_ok() && tcp.set_read_timeout(Some(FAREWELL)).is_ok() {
        let mut discarded = [0; 16 << 10];
        while Instant::now() < deadline && socket.read(&mut discarded).is_ok_and(|n| n > 0) {}
    }
}
