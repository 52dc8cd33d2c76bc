//! Translates or scores text with a trained model.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use muster::translation::translate::{self, Translate};
use muster::translation::{self, Described, Flags, log};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::finish;
use muster_collective::{Launcher, Solo};
use muster_nmt::Share;
use signal_hook::consts::{SIGTERM, SIGUSR1};
use signal_hook::flag::register_conditional_shutdown;

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()).inspect_err(log::failure))
}

fn run(flags: &Flags<Translate>) -> Result<Exit, Failure> {
    let options = flags.options()?;
    if let Some(config) = options.dump()? {
        return translation::print(&config);
    } else if options.names_input() && Launcher::detect().is_some() {
        return Err(become_rank());
    }
    // What was finished is on disk at every moment.
    for signal in [SIGTERM, SIGUSR1] {
        register_conditional_shutdown(signal, Exit::Interrupted as i32, Arc::new(true.into()))
            .expect("these signals can be caught");
    }
    translate::run(options, &Solo, Share::WHOLE, 1)
}

/// Runs `nmt-step` under this tool's name, as only that loads MPI. It returns only if it cannot.
fn become_rank() -> Failure {
    let program = env::current_exe().unwrap_or_default().with_file_name("nmt-step");
    let error = Command::new(&program).arg0(Translate::TEXTS[0]).args(env::args_os().skip(1)).exec();
    Failure::bad_input(format!(
        "{}: {error}; ranks talk through it, so install it beside nmt-translate",
        program.display()
    ))
}
