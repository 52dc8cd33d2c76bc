//! Wakes a lease's holder on the same host when one of its trials changes, so that nobody polls the store quickly.
//!
//! A wake-up is only a hint, and a lost one only delays the holder until its next look at the store.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::{io, thread};

/// An abstract socket, which leaves nothing behind.
fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("muster/{name}"))
}

/// Calls `wake` for each wake-up under `name`, until that returns false. A wake-up may name a trial whose command has
/// ended, and whose files are being uploaded.
pub(crate) fn listen(name: &str, wake: impl Fn(Option<u64>) -> bool + Send + 'static) {
    let Ok(socket) = address(name).and_then(|address| UnixDatagram::bind_addr(&address)) else { return };
    thread::spawn(move || {
        let mut number = [0; 8];
        while socket
            .recv(&mut number)
            .is_ok_and(|length| wake((length == 8).then(|| u64::from_le_bytes(number))))
        {}
    });
}

/// Wakes the listener, if it is on this host.
pub(crate) fn send(name: &str, uploading: Option<u64>) {
    let message = uploading.map_or(vec![0], |number| number.to_le_bytes().into());
    let _ = UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true)?;
        socket.send_to_addr(&message, &address(name)?)
    });
}
