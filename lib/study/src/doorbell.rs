//! Wakes a lease's holder on the same host when one of its trials changes, so that nobody polls the store quickly.
//!
//! A ring is only a hint, and a lost one only delays the holder until its next look at the store.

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

    /// Blocks until the next ring. It may name a trial whose command has ended, and whose files are being uploaded.
    pub fn wait(&self) -> io::Result<Option<u64>> {
        let mut number = [0; 8];
        Ok((self.0.recv(&mut number)? == number.len()).then(|| u64::from_le_bytes(number)))
    }

    /// Rings, if the holder is on this host and listening.
    pub(crate) fn ring(lease: &str, uploading: Option<u64>) {
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            socket.send_to_addr(
                &uploading.map_or(vec![0], |number| number.to_le_bytes().into()),
                &address(lease)?,
            )
        });
    }
}
