//! `muster`: a check of the node, and the scripts, recipes, man pages and completions that come with the tools.

mod doctor;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{finish, note};
use muster_cli::usage;
use muster_formats::atomic;

const TOOLS: &str = "muster tpe-study tpe-suggest trial-run latency-bench trial-push onnx-quant onnx-eval pgbm-fit \
    pgbm-predict pgbm-forecast pgbm-inspect nmt-vocab nmt-step nmt-translate nmt-export allreduce tensor-cat";

macro_rules! scripts {
    ($($path:literal)+) => { [$(($path, include_str!(concat!("../../../../scripts/", $path)))),+] };
}

/// Those without a folder are commands.
const SCRIPTS: [(&str, &str); 11] = scripts!(
    "tpe-node" "quantize" "nmt-pipe" "pgbm-nightly" "recipes/search.sbatch" "recipes/train.sbatch" "recipes/nightly.cron"
    "recipes/tune-translation" "losses/aggregate.py" "losses/shortage.txt" "metrics/similarity.py"
);

/// What `--generate` writes, and where that is looked for under a prefix.
const DOCUMENTS: [(&str, &str); 4] = [
    ("man", "share/man/man1/{}.1"),
    ("bash", "share/bash-completion/completions/{}"),
    ("zsh", "share/zsh/site-functions/_{}"),
    ("fish", "share/fish/vendor_completions.d/{}.fish"),
];

/// Checks a node, and gives the scripts, recipes, man pages and shell completions that come with Muster's tools
///
/// Search: tpe-study, tpe-suggest, trial-run, latency-bench, trial-push, onnx-quant, onnx-eval.
/// Boosting: pgbm-fit, pgbm-predict, pgbm-forecast, pgbm-inspect. Translation: nmt-vocab, nmt-step, nmt-translate,
/// nmt-export. Tensor files: allreduce, tensor-cat.
#[derive(Parser)]
#[command(
    name = "muster",
    version,
    after_help = "Example:\n  muster doctor --store /shared/store\n  muster unpack ~/.cargo"
)]
struct Flags {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Checks MPI, the store, the secret, CUDA, ONNX Runtime and the processor; exit 4 if one is broken
    Doctor(doctor::Flags),
    /// Prints a script or a recipe
    Script {
        /// Which one
        #[arg(value_parser = PossibleValuesParser::new(SCRIPTS.map(|(path, _)| name_of(path))))]
        name: String,
    },
    /// Writes the role scripts to PREFIX/bin, and the recipes, man pages and completions to PREFIX/share
    Unpack {
        /// Such as /usr/local, ~/.local or ~/.cargo
        prefix: PathBuf,
    },
    /// Prints every tool's flags as Markdown
    Flags,
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn main() -> ExitCode {
    finish(run(usage::parse()).map(|()| Exit::Done))
}

fn run(Flags { action }: Flags) -> Result<(), Failure> {
    let print = |text: &[u8]| Destination::open(Path::new("-"))?.put(text);
    match action {
        Action::Doctor(flags) => doctor::run(&flags),
        Action::Script { name } => SCRIPTS
            .iter()
            .filter(|(path, _)| name_of(path) == name)
            .try_for_each(|(_, text)| print(text.as_bytes())),
        Action::Unpack { prefix } => unpack(&prefix),
        Action::Flags => {
            let pages =
                TOOLS.split(' ').map(|tool| generated(tool, "markdown")).collect::<Result<Vec<_>, _>>()?;
            print(&[b"# Flags\n\nThis page is the output of `muster flags`.\n", &pages.concat()[..]].concat())
        }
    }
}

fn unpack(prefix: &Path) -> Result<(), Failure> {
    for (path, text) in SCRIPTS {
        let folder = if path.contains('/') { "share/muster" } else { "bin" };
        write(&prefix.join(folder).join(path), text.as_bytes())?;
    }
    for tool in TOOLS.split(' ') {
        let documents =
            DOCUMENTS.iter().map(|(form, path)| Ok((path.replace("{}", tool), generated(tool, form)?)));
        match documents.collect::<Result<Vec<_>, Failure>>() {
            Ok(documents) => documents.iter().try_for_each(|(path, text)| write(&prefix.join(path), text))?,
            // A login node may lack the library that a trainer loads.
            Err(failure) => note(format!("{}; its man page and completions are left out", failure.message)),
        }
    }
    Ok(())
}

/// What a tool in this one's folder writes of itself.
fn generated(tool: &str, form: &str) -> Result<Vec<u8>, Failure> {
    let unusable = |reason: &dyn std::fmt::Display| Failure::failed(format!("cannot run {tool}: {reason}"));
    let program = std::env::current_exe().map_err(|error| unusable(&error))?.with_file_name(tool);
    let output =
        Command::new(program).args(["--generate", form]).output().map_err(|error| unusable(&error))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(unusable(&String::from_utf8_lossy(&output.stderr).trim()))
    }
}

fn write(path: &Path, text: &[u8]) -> Result<(), Failure> {
    let mode = Permissions::from_mode(if text.starts_with(b"#!") { 0o755 } else { 0o644 });
    let is_new = !path.exists();
    fs::create_dir_all(atomic::folder_of(path))
        .and_then(|()| atomic::write(path, text))
        .and_then(|()| if is_new { fs::set_permissions(path, mode) } else { Ok(()) })
        .map_err(|error| {
            Failure::failed(format!("{}: {error}; give a prefix that you can write to", path.display()))
        })
}
