//! Node 0 waits for the other nodes, and they for it, in any order.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use muster_collective::Flavour;

use super::event::{Event, Events};
use super::link::{self, Hello, Link, Message};
use super::secret::{self, Distrust};
use super::{Plan, Verdict};

/// The time for a connection, and for each step of the handshake.
const ANSWER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);
/// How long node 0 stays to tell latecomers why there will be no job.
const LINGER: Duration = Duration::from_secs(10);

/// The nodes of a job, as one of them sees them.
pub struct Members {
    /// By node: on node 0 all others, and on those node 0.
    pub links: BTreeMap<usize, Link>,
    /// Each node's ranks.
    pub processes: Vec<usize>,
    /// This node's address, and node 0's.
    pub own: IpAddr,
    pub master: IpAddr,
}

impl Members {
    /// Only node 0 can tell.
    pub fn share_a_machine(&self) -> bool {
        self.links.values().all(|link| link.peer.ip().is_loopback() || link.peer.ip() == link.local.ip())
    }
}

struct Meeting<'a> {
    plan: &'a Plan,
    program: String,
    /// Node 0's, as the user wrote it.
    place: String,
    deadline: Instant,
    events: &'a Events,
}

pub fn meet(plan: &Plan, flavour: &Flavour, events: &Events) -> Result<Members, Verdict> {
    if plan.nodes == 1 {
        let own = Ipv4Addr::LOCALHOST.into();
        return Ok(Members { links: BTreeMap::new(), processes: vec![plan.processes], own, master: own });
    }
    let meeting = Meeting {
        plan,
        program: format!("{} on {}", plan.program, flavour.name),
        place: format!("{}:{}", plan.address, plan.port),
        deadline: Instant::now() + plan.start_timeout,
        events,
    };
    let is_local =
        plan.address.parse::<IpAddr>().map_or(plan.address == "localhost", |address| address.is_loopback());
    if !is_local && plan.secret.is_none() {
        return Err(Verdict::bad_input(format!(
            "{} is not loopback, so the nodes need a secret; put the same text, such as that of \
             `openssl rand -hex 32`, in MUSTER_SECRET or in ~/.config/muster/secret on each",
            plan.address
        )));
    }
    let address = meeting.resolve()?;
    if plan.node > 0 {
        return meeting.visit(address, meeting.deadline)?.ok_or_else(|| meeting.nobody_answers());
    }
    // Debian gives a machine's own name a loopback address, which is not the one that the others will use.
    let is_own_name = !is_local && address.ip().is_loopback();
    match TcpListener::bind(if is_own_name { (Ipv4Addr::UNSPECIFIED, plan.port).into() } else { address }) {
        Ok(listener) => meeting.host(listener),
        // If another node 0 is there, it has to hear of this one.
        Err(error) => Err(match meeting.visit(address, meeting.deadline.min(Instant::now() + ANSWER)) {
            Err(verdict) => verdict,
            Ok(_) => meeting.cannot_listen(&error),
        }),
    }
}

impl Meeting<'_> {
    /// The first IPv4 address if there is one, as Open MPI is mostly built without IPv6.
    fn resolve(&self) -> Result<SocketAddr, Verdict> {
        let found = (&*self.plan.address, self.plan.port).to_socket_addrs();
        found.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
            let name = &self.plan.address;
            Verdict::bad_input(format!(
                "--MASTER_ADDR {name}: there is no such host; give node 0's name or address"
            ))
        })
    }

    fn cannot_listen(&self, error: &io::Error) -> Verdict {
        let cure = match error.kind() {
            io::ErrorKind::AddrNotAvailable => "node 0 must be the machine that has this address",
            _ => "give all nodes another --MASTER_PORT",
        };
        Verdict::bad_input(format!("cannot listen on {}: {error}; {cure}", self.place))
    }

    fn nobody_answers(&self) -> Verdict {
        Verdict::failed(format!(
            "node 0 has not answered at {} within {} s; start it with --nr 0, check the address and the firewall, \
             or raise MUSTER_START_TIMEOUT",
            self.place,
            self.plan.start_timeout.as_secs()
        ))
    }

    /// Joins node 0, and waits for its word. `None` if nobody answers before `deadline`.
    fn visit(&self, address: SocketAddr, deadline: Instant) -> Result<Option<Members>, Verdict> {
        while Instant::now() < deadline {
            let link = self.connect(address)?;
            let patience = if link.is_some() { u32::MAX } else { 1 };
            loop {
                match (self.events.next(Instant::now() + RETRY * patience), &link) {
                    (Some(Event::Signal(_)), _) => return Err(Verdict::interrupted(self.plan.node)),
                    (Some(Event::Heard(_, Message::Verdict(verdict))), _) => return Err(verdict),
                    (Some(Event::Heard(_, Message::Start(processes))), Some(Link { local, peer, .. })) => {
                        let (own, master) = (local.ip(), peer.ip());
                        return Ok(Some(Members {
                            links: link.map(|link| (0, link)).into_iter().collect(),
                            processes,
                            own,
                            master,
                        }));
                    }
                    // Node 0 may be started again.
                    (None | Some(Event::Lost(_)), _) => break,
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    fn connect(&self, address: SocketAddr) -> Result<Option<Link>, Verdict> {
        let Plan { nodes, node, processes, ref secret, link_timeout, .. } = *self.plan;
        let introduce = || {
            let stream = TcpStream::connect_timeout(&address, ANSWER)?;
            stream.set_read_timeout(Some(ANSWER))?;
            secret::approach(&stream, secret.as_ref())?;
            link::write(&stream, &Hello { program: self.program.clone(), nodes, node, processes })?;
            Ok(Link::new(stream, link_timeout)?)
        };
        let fault = match introduce() {
            Ok(link) => {
                self.events.watch(&link);
                return Ok(Some(link));
            }
            Err(Distrust::Silent) => return Ok(None),
            Err(Distrust::Foreign) => "another program listens there; give all nodes another --MASTER_PORT",
            Err(Distrust::OtherUser) => {
                "another user's job listens there; give all nodes another --MASTER_PORT"
            }
            Err(Distrust::OtherSecret) => "node 0 has another secret; give all nodes the same MUSTER_SECRET",
        };
        Err(Verdict::bad_input(format!("{}: {fault}", self.place)))
    }

    fn host(&self, listener: TcpListener) -> Result<Members, Verdict> {
        self.accept_nodes(listener);
        let (mut arrived, mut refused) = (BTreeMap::<usize, (Link, usize)>::new(), None);
        while arrived.len() + 1 < self.plan.nodes {
            let (verdict, culprit) = match self.events.next(self.deadline) {
                Some(Event::Arrived(link, hello)) => {
                    self.events.watch(&link);
                    match self.objection(&hello, &link, arrived.get(&hello.node).map(|(link, _)| link)) {
                        Some(objection) => (Verdict::bad_input(objection), Some(link)),
                        None => {
                            arrived.insert(hello.node, (link, hello.processes));
                            continue;
                        }
                    }
                }
                Some(Event::Lost(id)) => {
                    arrived.retain(|_, (link, _)| link.id != id);
                    continue;
                }
                Some(Event::Refused(address)) => {
                    refused = Some(address);
                    continue;
                }
                Some(Event::Signal(_)) => (Verdict::interrupted(0), None),
                None => (self.missing(|node| arrived.contains_key(&node), refused), None),
                Some(_) => continue,
            };
            let latecomers = culprit.as_ref().map_or(0, |_| self.plan.nodes - arrived.len() - 2);
            self.dismiss(arrived.into_values().map(|(link, _)| link).chain(culprit), latecomers, &verdict);
            return Err(verdict);
        }
        let others = arrived.values().map(|&(_, processes)| processes);
        let processes = Vec::from_iter([self.plan.processes].into_iter().chain(others));
        let links = BTreeMap::from_iter(arrived.into_iter().map(|(node, (link, _))| (node, link)));
        links.values().for_each(|link| link.send(&Message::Start(processes.clone())));
        let own = links[&1].local.ip();
        Ok(Members { links, processes, own, master: own })
    }

    /// A handshake has its own thread, so that a slow caller holds nobody up.
    fn accept_nodes(&self, listener: TcpListener) {
        let (events, secret, timeout) =
            (self.events.sender.clone(), self.plan.secret.clone(), self.plan.link_timeout);
        thread::spawn(move || {
            for (stream, peer) in
                std::iter::repeat_with(|| listener.accept().inspect_err(|_| thread::sleep(RETRY))).flatten()
            {
                let (events, secret) = (events.clone(), secret.clone());
                let greet = move || {
                    stream.set_read_timeout(Some(ANSWER))?;
                    secret::admit(&stream, secret.as_ref())?;
                    let hello = link::read(&stream)?;
                    Ok(Event::Arrived(Link::new(stream, timeout)?, hello))
                };
                let _ = thread::Builder::new().spawn(move || match greet() {
                    Ok(arrival) => _ = events.send(arrival),
                    Err(Distrust::Silent) => {}
                    Err(_) => _ = events.send(Event::Refused(peer.ip().to_string())),
                });
            }
        });
    }

    fn objection(&self, hello: &Hello, link: &Link, namesake: Option<&Link>) -> Option<String> {
        let Hello { program, nodes, node, .. } = hello;
        if *program != self.program {
            Some(format!(
                "node {node} runs {program}, but node 0 runs {}; install the same on all",
                self.program
            ))
        } else if *nodes != self.plan.nodes || node >= nodes {
            Some(format!(
                "node {node} has --nodes {nodes}, but node 0 has {}; give all the same",
                self.plan.nodes
            ))
        } else {
            let first = if *node == 0 { link.local } else { namesake?.peer };
            Some(format!(
                "two nodes have --nr {node}, at {} and at {}; give each its own, from 0 to {}",
                first.ip(),
                link.peer.ip(),
                nodes - 1
            ))
        }
    }

    fn missing(&self, has_come: impl Fn(usize) -> bool, refused: Option<String>) -> Verdict {
        let absent =
            Vec::from_iter((1..self.plan.nodes).filter(|&node| !has_come(node)).map(|node| node.to_string()));
        let cure = match refused {
            Some(address) => {
                format!("one at {address} had another secret or user; give all the same MUSTER_SECRET")
            }
            None => "start every node, check the address and the firewall, or raise MUSTER_START_TIMEOUT"
                .to_owned(),
        };
        let (seconds, absent) = (self.plan.start_timeout.as_secs(), absent.join(", "));
        Verdict::failed(format!("node {absent} has not come to {} within {seconds} s; {cure}", self.place))
    }

    /// Gives the verdict to `links`, and to as many `latecomers` as come soon.
    fn dismiss(&self, links: impl Iterator<Item = Link>, mut latecomers: usize, verdict: &Verdict) {
        let (message, mut links) = (Message::Verdict(verdict.clone()), Vec::from_iter(links));
        links.iter().for_each(|link| link.send(&message));
        let deadline = Instant::now() + LINGER.min(self.plan.start_timeout);
        // To close first could reset a connection before its last message is read.
        while latecomers > 0 || !links.is_empty() {
            match self.events.next(deadline) {
                Some(Event::Arrived(link, _)) => {
                    self.events.watch(&link);
                    link.send(&message);
                    links.push(link);
                    latecomers = latecomers.saturating_sub(1);
                }
                Some(Event::Lost(id)) => links.retain(|link| link.id != id),
                None | Some(Event::Signal(_)) => return,
                Some(_) => {}
            }
        }
    }
}
