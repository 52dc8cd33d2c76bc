//! Wakes a lease's holder on the same host when one of its trials changes, so that nobody polls the store quickly.
//!
//! A ring carries no data, and a lost one only delays the holder until its next look at the store.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// The receiving end: an abstract socket, which leaves nothing behind.
#[derive(Debug)]
pub struct Doorbell(UnixDatagram);

fn address(lease: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("muster/{lease}"))
}

impl Doorbell {
    /// Listens under the name of a lease.
    pub fn install(lease: &str) -> io::Result<Self> {
        UnixDatagram::bind_addr(&address(lease)?).map(Self)
    }

    /// Blocks until the next ring.
    pub fn wait(&self) -> io::Result<()> {
        self.0.recv(&mut [0]).map(drop)
    }

    /// Rings, if the holder is on this host and listening.
    pub(crate) fn ring(lease: &str) {
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            socket.send_to_addr(&[0], &address(lease)?)
        });
    }
}
