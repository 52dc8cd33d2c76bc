//! One node's watch over a running job. Any node may propose its end, and node 0 decides.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGTERM, SIGUSR1};

use super::dialect::{self, Dialect};
use super::event::{Event, Events};
use super::folder::Folder;
use super::inside::{self, Orders};
use super::link::Message;
use super::meeting::Members;
use super::verdict::Report;
use super::{Plan, Verdict};

const LOOK: Duration = Duration::from_millis(100);
/// One death brings others. A node waits this long for a better explanation than the one that it saw.
const DOUBT: Duration = Duration::from_millis(500);
/// The time for ranks to die, and for the other nodes to read the verdict.
const FAREWELL: Duration = Duration::from_secs(2);

struct Supervisor<'a> {
    plan: &'a Plan,
    dialect: &'a Dialect,
    members: Members,
    events: &'a Events,
    /// The launcher and the daemon.
    children: Vec<Child>,
    /// The process ids of the ranks that live, and of those that have finished.
    ranks: BTreeSet<i32>,
    finished_ranks: BTreeSet<i32>,
    finished_nodes: usize,
    /// The node that has each host name.
    hosts: BTreeMap<String, usize>,
    code: u8,
    is_stopping: bool,
    suspicion: Option<(Instant, Verdict)>,
    verdict: Option<Verdict>,
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn run(plan: &Plan, dialect: &Dialect, members: Members, events: &Events) -> Verdict {
    let mut node = Supervisor {
        plan,
        dialect,
        members,
        events,
        children: Vec::new(),
        ranks: BTreeSet::new(),
        finished_ranks: BTreeSet::new(),
        finished_nodes: 0,
        hosts: BTreeMap::from([(host_name(), 0)]),
        code: 0,
        is_stopping: false,
        suspicion: None,
        verdict: None,
    };
    let folder = node.start().inspect_err(|error| node.cannot_start(error)).ok();
    let deadline = Instant::now() + plan.start_timeout;
    loop {
        if let Some(verdict) = node.verdict.take() {
            node.end(&verdict);
            return verdict;
        }
        match events.next(Instant::now() + LOOK) {
            Some(event) => node.handle(event, folder.as_ref()),
            None => folder.iter().for_each(|folder| node.look_around(folder, deadline)),
        }
    }
}

impl Supervisor<'_> {
    fn start(&mut self) -> io::Result<Folder> {
        let (folder, listener) = Folder::new()?;
        let orders = Orders {
            program: std::env::current_exe()?.into(),
            arguments: self.plan.arguments.clone(),
            folder: std::env::current_dir()?.into(),
            environment: dialect::inherited().collect(),
            variables: self.dialect.rank_variables(&self.members, &folder),
        };
        inside::serve(listener, orders, &self.events.sender);
        if self.plan.node > 0 {
            self.tell(0, &Message::Host(host_name()));
            return Ok(folder);
        }
        if self.dialect.needs_no_daemons(&self.members) {
            self.lodge(&folder, folder.path())?;
            self.members.links.values().for_each(|link| link.send(&Message::Lodge(folder.path().to_owned())));
        }
        self.spawn(self.dialect.launcher(&self.members, &folder), &folder)?;
        Ok(folder)
    }

    fn lodge(&self, own: &Folder, in_folder: &Path) -> io::Result<()> {
        let first = self.members.processes[..self.plan.node].iter().sum();
        own.lodge(first..first + self.plan.processes, in_folder)
    }

    fn check_host(&mut self, node: usize, name: String) {
        let is_trouble = self.dialect.needs_distinct_hosts() && !self.members.share_a_machine();
        if let Some(other) = self.hosts.insert(name.clone(), node).filter(|_| is_trouble) {
            self.propose(Verdict::bad_input(format!(
                "nodes {other} and {node} both have the host name {name:?}, so Open MPI 5 cannot tell them apart; \
                 rename one, or if they are one machine, start one node there with --processes"
            )));
        }
    }

    fn spawn(&mut self, mut command: Command, folder: &Folder) -> io::Result<()> {
        self.children.push(command.stdout(folder.log()?).stderr(folder.log()?).spawn()?);
        Ok(())
    }

    fn start_daemon(&mut self, line: &[String], folder: &Folder) {
        let unknown = || io::Error::other(format!("its launcher asked for {:?}", line.join(" ")));
        let command = self.dialect.daemon(line, &self.members, folder).ok_or_else(unknown);
        if let Err(error) = command.and_then(|command| self.spawn(command, folder)) {
            self.cannot_start(&error);
        }
    }

    fn cannot_start(&mut self, error: &io::Error) {
        let node = self.plan.node;
        self.propose(Verdict::failed(format!(
            "node {node} cannot start MPI: {error}; check that mpirun works there"
        )));
    }

    fn handle(&mut self, event: Event, folder: Option<&Folder>) {
        let Plan { node, nodes, .. } = *self.plan;
        match event {
            Event::Agent(arguments) => match dialect::addressee(&arguments, nodes) {
                Some((0, line)) => folder.into_iter().for_each(|folder| self.start_daemon(line, folder)),
                Some((other, line)) => self.tell(other, &Message::Daemon(line.to_vec())),
                None => self.cannot_start(&io::Error::other("its launcher names no node")),
            },
            Event::Heard(_, Message::Daemon(line)) if node > 0 => {
                folder.into_iter().for_each(|folder| self.start_daemon(&line, folder));
            }
            Event::Heard(_, Message::Lodge(in_folder)) if node > 0 => {
                if let Some(Err(error)) = folder.map(|own| self.lodge(own, &in_folder)) {
                    self.cannot_start(&error);
                }
            }
            Event::Heard(id, message) => {
                let sender = self.members.links.iter().find(|(_, link)| link.id == id).map(|(&node, _)| node);
                match (sender, message) {
                    (Some(_), Message::Verdict(verdict)) => self.verdict = Some(verdict),
                    (Some(_), Message::Finished) => self.count_finished_node(),
                    (Some(other), Message::Host(name)) => self.check_host(other, name),
                    _ => {}
                }
            }
            Event::Lost(id) => {
                if let Some((other, link)) = self.members.links.extract_if(.., |_, link| link.id == id).next()
                {
                    self.verdict = Some(Verdict::failed(format!(
                        "node {node} has lost node {other} at {}: it was killed, or the link is cut; \
                         the same commands resume",
                        link.peer.ip()
                    )));
                }
            }
            Event::Arrived(link, hello) => {
                self.events.watch(&link);
                link.send(&Message::Verdict(Verdict::bad_input(format!(
                    "the job on port {} runs already, and has no place for another --nr {}; \
                     check --nr, or give this job another --MASTER_PORT",
                    self.plan.port, hello.node
                ))));
            }
            Event::RankStarted(pid) => _ = self.ranks.insert(pid),
            Event::RankReported(pid, report) => self.take_report(pid, report),
            Event::RankEnded(pid) => {
                self.ranks.remove(&pid);
                if !self.finished_ranks.contains(&pid) {
                    self.mourn();
                }
            }
            Event::Signal(SIGUSR1 | SIGTERM) if self.ranks.len() == self.plan.processes => {
                self.is_stopping = true;
                self.signal_ranks(Signal::SIGUSR1);
            }
            Event::Signal(_) if self.finished_ranks.is_empty() => self.propose(Verdict::interrupted(node)),
            Event::Signal(_) | Event::Refused(_) => {}
        }
    }

    fn take_report(&mut self, pid: i32, report: Report) {
        match report {
            Report::Failed(mut verdict) => {
                if self.plan.nodes > 1 && !verdict.message.is_empty() {
                    verdict.message = format!("node {}: {}", self.plan.node, verdict.message);
                }
                self.propose(verdict);
            }
            Report::Finished(code) => {
                self.code = code;
                self.finished_ranks.insert(pid);
                match (self.finished_ranks.len() == self.plan.processes, self.plan.node) {
                    (true, 0) => self.count_finished_node(),
                    (true, _) => self.tell(0, &Message::Finished),
                    (false, _) => {}
                }
            }
        }
    }

    fn count_finished_node(&mut self) {
        self.finished_nodes += 1;
        if self.finished_nodes == self.plan.nodes {
            self.verdict = Some(Verdict { code: self.code, message: String::new() });
        }
    }

    /// A rank that has nothing to save yet just exits when it is asked to stop.
    fn mourn(&mut self) {
        let node = self.plan.node;
        if self.is_stopping {
            return self.propose(Verdict::interrupted(node));
        }
        let message =
            format!("a rank on node {node} has died, perhaps for lack of memory; the same commands resume");
        // The first to die is seen first, so the same wait on every node keeps the order.
        self.suspicion.get_or_insert((Instant::now() + DOUBT, Verdict::failed(message)));
    }

    /// Finds what sends no event.
    fn look_around(&mut self, folder: &Folder, deadline: Instant) {
        let (node, now) = (self.plan.node, Instant::now());
        if let Some((_, mut verdict)) = self.suspicion.take_if(|(due, _)| *due <= now) {
            let log = folder.logged();
            // MPI's account of a killed rank adds nothing, but it may be the only one of why it gave up.
            if !log.is_empty() && !["signal", "Killed"].iter().any(|word| log.contains(word)) {
                verdict.message += &format!(". MPI says: {log}");
            }
            return self.propose(verdict);
        }
        let is_starting = self.ranks.len() + self.finished_ranks.len() < self.plan.processes;
        let has_failed =
            |child: &mut Child| matches!(child.try_wait(), Ok(Some(status)) if !status.success());
        if self.children.iter_mut().any(has_failed) || (is_starting && now > deadline) {
            let message = format!(
                "MPI on node {node} has given up, or has not started in time; check that no firewall lies between \
                 the nodes, on any port"
            );
            self.suspicion.get_or_insert((now + 4 * DOUBT, Verdict::failed(message)));
        }
    }

    fn propose(&mut self, verdict: Verdict) {
        match self.plan.node {
            0 => self.verdict = Some(verdict),
            _ => self.tell(0, &Message::Verdict(verdict)),
        }
    }

    fn tell(&self, node: usize, message: &Message) {
        self.members.links.get(&node).inspect(|link| link.send(message));
    }

    fn signal_ranks(&self, signal: Signal) {
        for &pid in self.ranks.difference(&self.finished_ranks) {
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }

    /// Returns once this node's ranks are gone, so that the same command can follow at once.
    fn end(&mut self, verdict: &Verdict) {
        if self.plan.node == 0 {
            self.members.links.values().for_each(|link| link.send(&Message::Verdict(verdict.clone())));
        } else {
            self.members.links.clear();
        }
        self.signal_ranks(Signal::SIGKILL);
        let deadline = Instant::now() + FAREWELL;
        while !(self.ranks.is_empty() && self.members.links.is_empty())
            && let Some(event) = self.events.next(deadline)
        {
            match event {
                Event::RankEnded(pid) => _ = self.ranks.remove(&pid),
                Event::Lost(id) => self.members.links.retain(|_, link| link.id != id),
                _ => {}
            }
        }
        for child in &mut self.children {
            // Open MPI 5's daemon works in a child of its own.
            let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
