//! What passes between a supervisor and the processes that MPI starts for it, on both sides.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{env, thread};

use muster_collective::Launcher;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

use super::folder::{AGENT, LODGED, RANK, SOCKET, VARIABLE, link_of};
use super::verdict::{Report, Verdict};
use super::{Event, link};

/// How the names of Open MPI 5's variables start.
const OF_LAUNCHER: [&str; 4] = ["OMPI_", "OPAL_", "PMIX_", "PRTE_"];
const LOOK: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
enum Request {
    /// The launcher has called its remote shell with these arguments.
    Agent(Vec<String>),
    /// What a rank is to run.
    Orders,
    /// This process is a rank, and will report.
    Tether(i32),
}

/// How a node's ranks are started.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub folder: OsString,
    /// For a rank that would otherwise have another node's.
    pub environment: Vec<(OsString, OsString)>,
    pub variables: Vec<(OsString, Option<OsString>)>,
}

/// The supervisor's side.
pub fn serve(listener: UnixListener, orders: Orders, events: &Sender<Event>) {
    let (orders, events) = (Arc::new(orders), events.clone());
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let (orders, events) = (orders.clone(), events.clone());
            thread::spawn(move || answer(&stream, &orders, &events));
        }
    });
}

fn answer(stream: &UnixStream, orders: &Orders, events: &Sender<Event>) -> io::Result<()> {
    match link::read(stream)? {
        Request::Agent(arguments) => {
            let _ = events.send(Event::Agent(arguments));
            wait_for_end(stream);
        }
        Request::Orders => {
            // Ranks use their own node's streams, so that nothing is mixed into them, or lost with the launcher.
            let streams = [ControlMessage::ScmRights(&[0, 1, 2])];
            sendmsg::<()>(stream.as_raw_fd(), &[IoSlice::new(&[0])], &streams, MsgFlags::empty(), None)?;
            link::write(stream, orders)?;
        }
        Request::Tether(pid) => {
            let _ = events.send(Event::RankStarted(pid));
            if let Ok(report) = link::read(stream) {
                let _ = events.send(Event::RankReported(pid, report));
                wait_for_end(stream);
            }
            let _ = events.send(Event::RankEnded(pid));
        }
    }
    Ok(())
}

fn wait_for_end(mut stream: &UnixStream) {
    let _ = stream.read_to_end(&mut Vec::new());
}

/// The folder of this process's node.
fn own_folder() -> io::Result<PathBuf> {
    let folder = PathBuf::from(env::var_os(VARIABLE).ok_or(io::ErrorKind::NotFound)?);
    let Some(launcher) = Launcher::detect().filter(|_| env::var_os(LODGED).is_some()) else {
        return Ok(folder);
    };
    loop {
        match link_of(launcher.rank, &folder).read_link() {
            // Its node may not have heard from node 0 yet.
            Err(_) if UnixStream::connect(folder.join(SOCKET)).is_ok() => thread::sleep(LOOK),
            found => return found,
        }
    }
}

fn ask(request: &Request) -> io::Result<UnixStream> {
    let stream = UnixStream::connect(own_folder()?.join(SOCKET))?;
    link::write(&stream, request).map(|()| stream)
}

/// If MPI has started this program as its remote shell or as a rank, plays that part. A rank does not return unless
/// it fails, and the remote shell returns when the job is over.
pub fn play_helper() -> Option<io::Result<()>> {
    let mut arguments = env::args_os();
    match Path::new(&arguments.next()?).file_name()?.to_str()? {
        AGENT => {
            let request = Request::Agent(arguments.map(|word| word.to_string_lossy().into_owned()).collect());
            Some(ask(&request).map(|stream| wait_for_end(&stream)))
        }
        RANK => Some(become_rank()),
        _ => None,
    }
}

fn become_rank() -> io::Result<()> {
    let stream = ask(&Request::Orders)?;
    let [input, output, errors] = receive_streams(&stream)?;
    let Orders { program, arguments, folder, environment, variables } = link::read(&stream)?;
    let mut command = Command::new(program);
    command.arg0(&arguments[0]).args(&arguments[1..]).current_dir(folder).stdout(output).stderr(errors);
    command.stdin(if Launcher::detect().is_some_and(|own| own.rank == 0) {
        input.into()
    } else {
        Stdio::null()
    });
    if env::var_os(LODGED).is_some() {
        let is_launchers =
            |name: &OsString| OF_LAUNCHER.iter().any(|start| name.to_string_lossy().starts_with(start));
        command.env_clear().envs(environment).envs(env::vars_os().filter(|(name, _)| is_launchers(name)));
        command.env(VARIABLE, own_folder()?);
    }
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // MPICH's daemon spins once a rank has closed the streams that it gave it.
    let _kept_open = (nix::unistd::dup(io::stdout())?, nix::unistd::dup(io::stderr())?);
    Err(command.exec())
}

#[allow(unsafe_code)]
fn receive_streams(stream: &UnixStream) -> io::Result<[OwnedFd; 3]> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!([i32; 3]));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(stream.as_raw_fd(), &mut data, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmRights(numbers)) if numbers.len() == 3 => {
            // SAFETY: the kernel has just opened these for this process, and nothing else knows them.
            Ok(std::array::from_fn(|at| unsafe { OwnedFd::from_raw_fd(numbers[at]) }))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// A rank's line to its node's supervisor.
pub struct Tether(UnixStream);

impl Tether {
    /// Whether a supervisor has started this process.
    pub fn is_expected() -> bool {
        env::var_os(VARIABLE).is_some() && Launcher::detect().is_some()
    }

    /// Makes this rank known. `orphaned` is called on another thread if the supervisor dies.
    pub fn attach(orphaned: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let stream = ask(&Request::Tether(std::process::id() as i32))?;
        let watched = stream.try_clone()?;
        thread::spawn(move || {
            wait_for_end(&watched);
            orphaned();
        });
        Ok(Self(stream))
    }

    /// Says that the job has ended as all ranks agreed.
    pub fn finish(&self, code: u8) {
        let _ = link::write(&self.0, &Report::Finished(code));
    }

    /// Leaves it to the supervisors to end all ranks, and to tell every node why.
    pub fn fail(&self, verdict: Verdict) -> ! {
        let _ = link::write(&self.0, &Report::Failed(verdict));
        loop {
            thread::park();
        }
    }
}
