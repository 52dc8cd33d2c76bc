//! The command lines of each MPI's launcher and daemon.

use std::env;
use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use muster_collective::{Family, Flavour};

use super::Verdict;
use super::folder::{AGENT, Folder, LODGED, RANK, VARIABLE};
use super::meeting::Members;

/// With these, a launcher would take the made-up hosts for a scheduler's, or itself for another's rank.
const OUTER_VARIABLES: [&str; 6] = ["SLURM_", "PBS_", "LSB_", "PE_HOSTFILE", "PMI_", "PMIX_"];

const ORTE_SETTINGS: [(&str, &str); 8] = [
    ("plm", "rsh"),
    ("plm_rsh_no_tree_spawn", "1"),
    ("plm_rsh_num_concurrent", "65536"),
    ("routed", "direct"),
    ("if_base_do_not_resolve", "1"),
    ("orte_leave_session_attached", "1"),
    ("orte_keep_fqdn_hostnames", "1"),
    ("rtc", "^hwloc"),
];

const PRRTE_SETTINGS: [(&str, &str); 6] = [
    ("plm", "ssh"),
    ("plm_ssh_no_tree_spawn", "1"),
    ("plm_ssh_num_concurrent", "65536"),
    ("prte_do_not_resolve", "1"),
    ("prte_leave_session_attached", "1"),
    ("prte_keep_fqdn_hostnames", "1"),
];

/// What starts an MPI's ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Starter {
    /// Of Open MPI 4.
    Orte,
    /// Of Open MPI 5.
    Prrte,
    /// Of MPICH.
    Hydra,
}

pub struct Dialect {
    starter: Starter,
    launcher: PathBuf,
    daemon: PathBuf,
}

/// The made-up name of a node.
fn host(node: usize) -> String {
    format!("muster-node{node}")
}

/// The node for which the launcher called its agent with these `arguments`, and the command line after its name.
pub fn addressee(arguments: &[String], nodes: usize) -> Option<(usize, &[String])> {
    arguments.iter().enumerate().find_map(|(at, word)| {
        let node = word.strip_prefix("muster-node")?.parse().ok().filter(|&node| node < nodes)?;
        Some((node, &arguments[at + 1..]))
    })
}

impl Dialect {
    /// Several MPIs may be installed, and `mpirun` is only one's. These names tell them apart.
    pub fn find(flavour: &Flavour) -> Result<Self, Verdict> {
        let refuse = |fault: String| {
            let library = &flavour.name;
            Verdict::bad_input(format!(
                "--nodes and --processes, on {library}, {fault} start the ranks with mpirun"
            ))
        };
        let (starter, names) = match (flavour.family, flavour.release()) {
            (Family::OpenMpi, Some(5..)) => (Starter::Prrte, ["prterun", "prted"]),
            (Family::OpenMpi, _) => (Starter::Orte, ["orterun", "orted"]),
            (Family::Mpich, _) => (Starter::Hydra, ["mpiexec.hydra", "hydra_pmi_proxy"]),
            _ => return Err(refuse("do not work, as they need Open MPI or MPICH;".to_owned())),
        };
        let path = env::var_os("PATH").unwrap_or_default();
        // Only Intel MPI has this program. Its others have MPICH's names.
        let folders = env::split_paths(&path)
            .filter(|folder| starter != Starter::Hydra || !folder.join("hydra_bstrap_proxy").exists());
        let mut candidates = folders.map(|folder| names.map(|name| folder.join(name)));
        match candidates.find(|programs| programs.iter().all(|program| program.is_file())) {
            Some([launcher, daemon]) => Ok(Self { starter, launcher, daemon }),
            None => {
                Err(refuse(format!("need its {}; put their folder on the PATH, or", names.join(" and "))))
            }
        }
    }

    /// Open MPI 5 takes daemons with one host name for one, and keeps them off loopback.
    pub fn needs_distinct_hosts(&self) -> bool {
        self.starter == Starter::Prrte
    }

    /// Whether node 0's launcher starts the ranks of all nodes itself.
    pub fn needs_no_daemons(&self, members: &Members) -> bool {
        self.needs_distinct_hosts() && members.share_a_machine()
    }

    fn command(program: &PathBuf, folder: &Folder) -> Command {
        let mut command = Command::new(program);
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([folder.path().to_owned()].into_iter().chain(env::split_paths(&path)));
        command.env_clear().envs(inherited());
        command
            .env("PATH", path.unwrap_or_default())
            .env("TMPDIR", folder.path())
            .env(VARIABLE, folder.path());
        // In a group of its own, it gets no signal that was meant for the supervisor.
        command.stdin(Stdio::null()).process_group(0);
        command
    }

    pub fn launcher(&self, members: &Members, folder: &Folder) -> Command {
        let hosts =
            members.processes.iter().enumerate().map(|(node, ranks)| format!("{}:{ranks}", host(node)));
        let mut hosts = Vec::from_iter(hosts).join(",");
        let ranks = members.processes.iter().sum::<usize>().to_string();
        let (mut command, agent) = (Self::command(&self.launcher, folder), folder.path().join(AGENT));
        match self.starter {
            Starter::Orte => {
                command.args(ORTE_SETTINGS.iter().flat_map(|&(name, value)| ["--mca", name, value]));
                command.args(["--mca", "plm_rsh_agent"]).arg(agent);
                command.envs(interface_setting("oob", members.own));
            }
            Starter::Prrte => {
                command.args(["--personality", "ompi"]);
                command.args(PRRTE_SETTINGS.iter().flat_map(|&(name, value)| ["--prtemca", name, value]));
                command.args(["--prtemca", "plm_ssh_agent"]).arg(agent);
                if self.needs_no_daemons(members) {
                    hosts = format!("localhost:{ranks}");
                    command.env(LODGED, "1");
                } else if let Some(name) = daemons_interface(members.own) {
                    command.args(["--prtemca", "prte_if_include", &name]);
                }
            }
            Starter::Hydra => {
                command.args(["-localhost", &members.own.to_string(), "-genvnone", "-hosts", &hosts]);
                command.args(["-launcher", "rsh", "-launcher-exec"]).arg(agent);
            }
        }
        if self.starter != Starter::Hydra {
            command.args(["--allow-run-as-root", "--host", &hosts, "--bind-to", "none", "--map-by", "slot"]);
        }
        command.args(["-wdir", "/", "-n", &ranks, RANK]);
        command
    }

    /// This node's own daemon, with the arguments that the launcher's shell `line` has for it. No shell sees them.
    pub fn daemon(&self, line: &[String], members: &Members, folder: &Folder) -> Option<Command> {
        let mut words = arguments_of(self.daemon.file_name()?.to_str()?, line)?;
        // It must stay in its process group, to end with this node.
        words.retain(|word| word != "--daemonize");
        for at in 1..words.len() {
            match (&*words[at - 1], words[at].rsplit_once(':')) {
                ("--control-port", Some((_, port))) => words[at] = format!("{}:{port}", members.master),
                // The launcher passes on its own interface, which may have another name here.
                ("oob_tcp_if_include", _) if !is_chosen_by_user("oob") => words[at] = interface(members.own)?,
                ("prte_if_include", _) => {
                    words[at] = daemons_interface(members.own).unwrap_or(words[at].clone())
                }
                _ => {}
            }
        }
        let mut command = Self::command(&self.daemon, folder);
        command.args(words);
        Some(command)
    }

    /// What a rank must find in its environment, or must not.
    pub fn rank_variables(&self, members: &Members, folder: &Folder) -> Vec<(OsString, Option<OsString>)> {
        let mut set =
            vec![("MPIR_CVAR_CH3_INTERFACE_HOSTNAME".to_owned(), OsString::from(members.own.to_string()))];
        if self.starter != Starter::Hydra {
            // Nodes that share a machine would give their shared memory the same names.
            let transport = if self.starter == Starter::Orte { "vader" } else { "sm" };
            set = vec![(format!("OMPI_MCA_btl_{transport}_backing_directory"), folder.path().into())];
            set.extend(interface_setting("btl", members.own).map(|(name, value)| (name, value.into())));
        }
        let restored = ["PATH", "TMPDIR"].map(|name| (name.into(), env::var_os(name)));
        let own = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OMPI_MCA_btl"));
        let transports = transports_between_nodes().filter(|_| members.processes.len() > 1);
        let set = set.into_iter().map(|(name, value)| (name.into(), value)).chain(own).chain(transports);
        set.map(|(name, value)| (name, Some(value))).chain(restored).collect()
    }
}

/// What MPI's programs and the ranks get of this node's environment.
pub fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy();
        let is_outer = OUTER_VARIABLES.iter().any(|start| name.starts_with(start));
        name != "MUSTER_SECRET" && (!is_outer || name.starts_with("PMIX_MCA_"))
    })
}

fn arguments_of(daemon: &str, line: &[String]) -> Option<Vec<String>> {
    let mut words = shlex::split(&line.join(" "))?.into_iter();
    // Open MPI 5 sets variables before it, with no blank after their semicolons.
    words.find(|word| word.rsplit(['/', ';']).next() == Some(daemon))?;
    Some(words.take_while(|word| word != ")").collect())
}

/// A list of Open MPI's transports that was written for one host has none that leads to another node.
fn transports_between_nodes() -> Option<(OsString, OsString)> {
    let listed = env::var("OMPI_MCA_btl").ok()?;
    let is_local = listed.split(',').all(|transport| ["self", "vader", "sm"].contains(&transport.trim()));
    is_local.then(|| ("OMPI_MCA_btl".into(), format!("{listed},tcp").into()))
}

fn is_chosen_by_user(part: &str) -> bool {
    ["include", "exclude"].iter().any(|way| env::var_os(format!("OMPI_MCA_{part}_tcp_if_{way}")).is_some())
}

/// Keeps a part of Open MPI to the network on which the nodes met. It would try any, and hang on a container's bridge.
fn interface_setting(part: &str, address: IpAddr) -> Option<(String, String)> {
    let name = interface(address).filter(|_| !is_chosen_by_user(part))?;
    Some((format!("OMPI_MCA_{part}_tcp_if_include"), name))
}

/// The same for Open MPI 5's daemons.
fn daemons_interface(address: IpAddr) -> Option<String> {
    let is_chosen =
        ["include", "exclude"].iter().any(|way| env::var_os(format!("PRTE_MCA_prte_if_{way}")).is_some());
    interface(address).filter(|_| !is_chosen && !is_chosen_by_user("oob"))
}

fn interface(address: IpAddr) -> Option<String> {
    let has_it = |interface: &nix::ifaddrs::InterfaceAddress| {
        let Some(own) = interface.address else { return false };
        own.as_sockaddr_in().is_some_and(|own| own.ip() == address)
            || own.as_sockaddr_in6().is_some_and(|own| own.ip() == address)
    };
    nix::ifaddrs::getifaddrs().ok()?.find(has_it).map(|interface| interface.interface_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_daemons_own_arguments_are_taken_from_a_shell_line() {
        let call = [
            "-x",
            "muster-node1",
            "PATH=/opt/bin:$PATH ; export PATH ;",
            "/opt/bin/orted",
            "-mca",
            "uri",
            "\"a;b c\"",
        ];
        let call = call.map(String::from);
        let (node, line) = addressee(&call, 2).unwrap();
        assert_eq!(
            (node, arguments_of("orted", line).unwrap()),
            (1, ["-mca", "uri", "a;b c"].map(String::from).to_vec())
        );
        assert_eq!(arguments_of("orted", &["touch file".to_owned()]), None);
        assert_eq!(addressee(&call, 1), None);
    }
}
