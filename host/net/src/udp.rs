//! Receives datagrams. While the source is held back they wait in the kernel, which may drop them.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use anyhow::Context;
use flumewasm_event::Intake;
use rustix::event::{PollFd, PollFlags, poll};

use crate::gather::Gather;
use crate::listener::{Hangup, STOP_LATENCY, cannot_listen};

const LARGEST_DATAGRAM: usize = 64 << 10;
/// Asked of the kernel, to ride out a slow sync. It grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 8 << 20;
const DATAGRAMS_PER_READING: usize = 4096;

pub(crate) struct Receiver {
    address: String,
    port: u16,
    socket: Option<UdpSocket>,
}

impl Receiver {
    pub fn new(address: &str, port: u16) -> Self {
        Self {
            address: address.into(),
            port,
            socket: None,
        }
    }

    pub fn bind(&mut self) -> anyhow::Result<&UdpSocket> {
        let socket = match self.socket.take() {
            Some(socket) => socket,
            None => UdpSocket::bind((&*self.address, self.port))
                .map_err(|error| cannot_listen(&self.address, self.port, &error))?,
        };
        socket.set_nonblocking(true)?;
        let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER);
        Ok(self.socket.insert(socket))
    }

    /// Shows each datagram to `protocol`, until told to stop.
    pub fn serve(
        &mut self,
        intake: &dyn Intake,
        mut protocol: impl FnMut(&[u8], SocketAddr, &mut Gather<'_>),
    ) -> anyhow::Result<()> {
        intake.set_lag(0);
        if intake.once() {
            return Ok(());
        }
        let socket = self.bind()?;
        let mut gather = Gather::new(intake, socket.local_addr()?.to_string());
        let mut datagram = vec![0; LARGEST_DATAGRAM];
        while !intake.stopping() {
            // An interrupted wait is as good as a finished one.
            let _ = poll(
                &mut [PollFd::new(socket, PollFlags::IN)],
                Some(&STOP_LATENCY),
            );
            for _ in 0..DATAGRAMS_PER_READING {
                let (length, peer) = match socket.recv_from(&mut datagram) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    received => received.context("cannot receive a datagram")?,
                };
                let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
                protocol(&datagram[..length], peer, &mut gather);
                if gather.is_full() {
                    break;
                }
            }
            if let Err(Hangup::Broken(refusal)) = gather.submit() {
                return Err(refusal.into());
            }
        }
        Ok(())
    }
}
