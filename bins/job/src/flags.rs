//! The flags that start a job with one command on each node.

use std::env;
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use muster_cli::exit::Failure;
use muster_collective::Launcher;
use muster_formats::folders;

use crate::nodes::{Plan, Secret};

const LETTERS: [(&str, char); 4] = [("nodes", 'n'), ("processes", 'p'), ("backend", 'b'), ("device", 'd')];

#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[command(next_help_heading = "Nodes and devices")]
pub struct NodeFlags {
    /// How many nodes run this command, in place of mpirun
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=4096))]
    nodes: u16,

    /// This node's ranks
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    processes: u16,

    /// Which of the nodes this is, from 0
    #[arg(long, value_name = "NODE", default_value_t = 0)]
    nr: u16,

    /// The name or address of node 0. Off loopback, all nodes need the same MUSTER_SECRET
    #[arg(long = "MASTER_ADDR", alias = "master-addr", value_name = "HOST", default_value = "127.0.0.1")]
    master_addr: String,

    /// The port on which node 0 waits for the others
    #[arg(long = "MASTER_PORT", alias = "master-port", value_name = "PORT", default_value_t = 29500)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    master_port: u16,

    /// What carries the sums [default: gloo]
    #[arg(long, ignore_case = true)]
    pub backend: Option<Backend>,

    /// Where to compute. So far gpu has run only under emulation, never on a real GPU [default: cpu]
    #[arg(long, ignore_case = true)]
    pub device: Option<Device>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// PGBM's name for its default; MPI carries it
    Gloo,
    /// MPI; from a GPU, through pinned host memory
    Mpi,
    /// NVIDIA's library, between GPUs
    Nccl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Device {
    Cpu,
    Gpu,
}

impl NodeFlags {
    /// Adds the flags to a tool's, with PGBM's letters if it leaves those free.
    pub fn add_to(command: Command, has_letters: bool) -> Command {
        let command = Self::augment_args(command);
        if !has_letters {
            return command;
        }
        let command = command.mut_arg("nr", |flag| flag.help("Which of the nodes this is, from 0; also -nr"));
        LETTERS
            .iter()
            .fold(command, |command, &(name, letter)| command.mut_arg(name, |flag| flag.short(letter)))
    }

    /// Takes them out of `matches`.
    pub fn take(matches: &mut ArgMatches) -> Result<Self, clap::Error> {
        Self::from_arg_matches_mut(matches)
    }

    /// What this process must supervise, unless it is to be a rank itself.
    pub fn plan(&self, program: &str, launcher: Option<Launcher>) -> Result<Option<Plan>, Failure> {
        let [nodes, processes, node] = [self.nodes, self.processes, self.nr].map(usize::from);
        if node >= nodes {
            return Err(Failure::bad_input(format!(
                "--nr is {node}, but nodes count from 0 and --nodes is {nodes}; lower one, or raise the other"
            )));
        }
        if nodes * processes == 1 {
            return Ok(None);
        }
        // srun may well start one command on each node.
        if let Some(launcher) =
            launcher.filter(|outer| outer.size != nodes || env::var_os("SLURM_STEP_ID").is_none())
        {
            return Err(Failure::bad_input(format!(
                "--nodes and --processes start the ranks, but a launcher has started {} already; leave out one or the other",
                launcher.size
            )));
        }
        Ok(Some(Plan {
            nodes,
            node,
            processes,
            address: self.master_addr.clone(),
            port: self.master_port,
            secret: if nodes > 1 { secret()? } else { None },
            program: format!("{program} {}", env!("CARGO_PKG_VERSION")),
            arguments: env::args_os().collect(),
            stop_signals: muster_process::halt::stop_signals(),
            start_timeout: start_timeout()?,
            link_timeout: seconds("MUSTER_LINK_TIMEOUT", 60)?,
        }))
    }
}

/// How long ranks wait for each other at the start.
pub fn start_timeout() -> Result<Duration, Failure> {
    seconds("MUSTER_START_TIMEOUT", 300)
}

fn seconds(variable: &str, default: u32) -> Result<Duration, Failure> {
    let text = env::var(variable).ok().filter(|text| !text.is_empty());
    let count =
        text.as_ref().map_or(Some(default), |text| text.trim().parse().ok().filter(|&count| count > 0));
    count.map(|count| Duration::from_secs(count.into())).ok_or_else(|| {
        Failure::bad_input(format!(
            "{variable} is {:?}; set it to a whole number of seconds",
            text.unwrap_or_default()
        ))
    })
}

fn secret() -> Result<Option<Secret>, Failure> {
    if let Some(secret) = env::var_os("MUSTER_SECRET").and_then(|text| Secret::new(text.as_encoded_bytes())) {
        return Ok(Some(secret));
    }
    let folder = folders::of_user(folders::Purpose::Config);
    let Some(path) = folder.map(|folder| folder.join("secret")).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text = muster_formats::bytes::read_at_most(&path, 1 << 20);
    let text = text.map_err(|error| {
        Failure::bad_input(format!("{}: {error}; mend it, or set MUSTER_SECRET", path.display()))
    })?;
    Ok(Secret::new(&text))
}
