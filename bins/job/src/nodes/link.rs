//! Messages between node 0 and another node, and the heartbeat that shows a cut link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Verdict;

/// Room for the longest command line that Linux allows by default.
const LONGEST_MESSAGE: usize = 8 << 20;
/// Nodes may have different time-outs, so the beat depends on none of them.
const BEAT: Duration = Duration::from_millis(250);

pub type Id = usize;

/// What a node says of itself. Every release must be able to read it, to name a difference in `program`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub program: String,
    pub nodes: usize,
    pub node: usize,
    pub processes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Beat,
    /// From node 0: all are there, with so many ranks each.
    Start(Vec<usize>),
    /// From node 0: the command line that MPI's launcher has for the node.
    Daemon(Vec<String>),
    /// From node 0: its launcher starts all ranks, which look for their nodes in this folder.
    Lodge(PathBuf),
    /// To node 0: the node's host name.
    Host(String),
    /// To node 0: all the node's ranks have finished.
    Finished,
    /// To node 0 a proposal, and from it the end.
    Verdict(Verdict),
}

pub fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = rmp_serde::to_vec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;
    rmp_serde::from_slice(&body).map_err(io::Error::other)
}

/// A connection to another node.
pub struct Link {
    pub id: Id,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    stream: Arc<Mutex<TcpStream>>,
}

impl Link {
    pub fn new(stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let (id, local, peer) =
            (COUNT.fetch_add(1, Ordering::Relaxed), stream.local_addr()?, stream.peer_addr()?);
        Ok(Self { id, local, peer, stream: Arc::new(Mutex::new(stream)) })
    }

    /// Starts to listen and to beat. `hear` gets each message, and `None` when the link is lost.
    pub fn watch(&self, hear: impl Fn(Option<Message>) + Send + 'static) {
        let beating = Arc::downgrade(&self.stream);
        let reader = self.stream.lock().unwrap_or_else(PoisonError::into_inner).try_clone();
        thread::spawn(move || {
            while let Ok(Ok(message)) = reader.as_ref().map(read) {
                if !matches!(message, Message::Beat) {
                    hear(Some(message));
                }
            }
            hear(None);
        });
        thread::spawn(move || {
            while beating.upgrade().is_some_and(|stream| send(&stream, &Message::Beat).is_ok()) {
                thread::sleep(BEAT);
            }
        });
    }

    /// A failure shows as the link's loss.
    pub fn send(&self, message: &Message) {
        let _ = send(&self.stream, message);
    }
}

fn send(stream: &Mutex<TcpStream>, message: &Message) -> io::Result<()> {
    write(&*stream.lock().unwrap_or_else(PoisonError::into_inner), message)
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.stream.lock().unwrap_or_else(PoisonError::into_inner).shutdown(Shutdown::Write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_or_oversized_message_is_an_error() {
        let mut bytes = Vec::new();
        write(&mut bytes, &Message::Start(vec![2, 3])).unwrap();
        assert!(matches!(read(&bytes[..]), Ok(Message::Start(ranks)) if ranks == [2, 3]));
        assert!((0..bytes.len()).all(|length| read::<Message>(&bytes[..length]).is_err()));
        assert_eq!(read::<Message>(io::repeat(0xff)).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
