//! How two nodes come to trust each other. An MPI daemon runs whatever its master says, so both sides need proof.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::{fmt, fs};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const GREETING: &[u8; 8] = b"muster1\n";

type Nonce = [u8; 32];
type Proof = [u8; 32];

/// Text that all nodes of a job know. It never crosses the network.
#[derive(Clone)]
pub struct Secret(Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

impl Secret {
    /// Without the blanks that an editor may leave around it. `None` if nothing else is there.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let text = muster_formats::text::decode(bytes);
        let text = text.trim_ascii().as_bytes();
        (!text.is_empty()).then(|| Self(text.to_vec()))
    }
}

/// Why the other side is not trusted.
#[derive(Debug, PartialEq, Eq)]
pub enum Distrust {
    /// It went away, or never spoke.
    Silent,
    /// It is another program.
    Foreign,
    OtherSecret,
    OtherUser,
}

impl From<io::Error> for Distrust {
    fn from(_: io::Error) -> Self {
        Self::Silent
    }
}

fn mac(secret: Option<&Secret>, role: &str, nonces: [&Nonce; 2]) -> Hmac<Sha256> {
    let key = secret.map_or(&[][..], |secret| &secret.0);
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(role).chain_update(nonces[0]).chain_update(nonces[1])
}

fn take<const N: usize>(mut stream: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Node 0's side. It gives its own proof only to one that has given its.
pub fn admit(mut stream: &TcpStream, secret: Option<&Secret>) -> Result<(), Distrust> {
    let own: Nonce = rand::random();
    stream.write_all(&[&GREETING[..], &own].concat())?;
    let (other, proof): (Nonce, Proof) = (take(stream)?, take(stream)?);
    let trust = match mac(secret, "node", [&own, &other]).verify_slice(&proof) {
        Ok(()) => check_user(stream, secret),
        Err(_) => Err(Distrust::OtherSecret),
    };
    let answer: Proof = mac(secret, "master", [&own, &other]).finalize().into_bytes().into();
    stream.write_all(&if trust.is_ok() { answer } else { Proof::default() })?;
    trust
}

/// Another node's side.
pub fn approach(mut stream: &TcpStream, secret: Option<&Secret>) -> Result<(), Distrust> {
    if take(stream)? != *GREETING {
        return Err(Distrust::Foreign);
    }
    let (other, own): (Nonce, Nonce) = (take(stream)?, rand::random());
    check_user(stream, secret)?;
    stream.write_all(&[&own[..], &mac(secret, "node", [&other, &own]).finalize().into_bytes()].concat())?;
    let proof: Proof = take(stream)?;
    mac(secret, "master", [&other, &own]).verify_slice(&proof).map_err(|_| Distrust::OtherSecret)
}

/// Without a secret both ends are on loopback, where the kernel knows whose the other socket is.
fn check_user(stream: &TcpStream, secret: Option<&Secret>) -> Result<(), Distrust> {
    if secret.is_some() {
        return Ok(());
    }
    let (peer, own) = (stream.peer_addr()?, stream.local_addr()?);
    let table = fs::read_to_string(if peer.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" });
    match owner(&table.unwrap_or_default(), [peer, own]) {
        Some(user) if user != nix::unistd::geteuid().as_raw() => Err(Distrust::OtherUser),
        _ => Ok(()),
    }
}

/// The user of the socket from the first of `ends` to the second, in the text of `/proc/net/tcp`.
fn owner(table: &str, ends: [SocketAddr; 2]) -> Option<u32> {
    let written = ends.map(|end| {
        let octets = match end {
            SocketAddr::V4(end) => end.ip().octets().to_vec(),
            SocketAddr::V6(end) => end.ip().octets().to_vec(),
        };
        let words = octets.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
        format!("{}:{:04X}", String::from_iter(words), end.port())
    });
    table.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, from, to, _, _, _, _, user, ..] if [from, to] == written => user.parse().ok(),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn outcomes(master: &str, node: &str) -> [Result<(), Distrust>; 2] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (far, [master, node]) =
            (listener.accept().unwrap().0, [master, node].map(|text| Secret::new(text.as_bytes())));
        let admitted = std::thread::spawn(move || admit(&far, master.as_ref()));
        let approached = approach(&near, node.as_ref());
        [admitted.join().unwrap(), approached]
    }

    #[test]
    fn only_the_same_secret_is_trusted() {
        assert_eq!(outcomes("walnut", "\u{feff}walnut\r\n"), [Ok(()), Ok(())]);
        assert_eq!(outcomes("", ""), [Ok(()), Ok(())]);
        for (master, node) in [("walnut", "almond"), ("walnut", ""), ("", "walnut")] {
            assert_eq!(outcomes(master, node), [Err(Distrust::OtherSecret), Err(Distrust::OtherSecret)]);
        }
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn finds_the_user_of_the_other_end() {
        let table = "0: 0100007F:733C 0100007F:C000 01 00000000:00000000 00:00000000 00000000  1000 0 1\n\
                     1: 0100007F:C000 0100007F:733C 01 00000000:00000000 00:00000000 00000000  1001 0 2\n";
        let [master, node] = ["127.0.0.1:29500", "127.0.0.1:49152"].map(|end| end.parse().unwrap());
        assert_eq!([owner(table, [master, node]), owner(table, [node, master])], [Some(1000), Some(1001)]);
    }
}
