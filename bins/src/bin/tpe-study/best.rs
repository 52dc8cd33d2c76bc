//! `tpe-study best`: the winner, as a trial line or as its point alone.

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use muster::search::cures::cured;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::emit;
use muster_process::text_of;
use muster_search::Comparison;
use muster_study::{Study, TrialLine};

#[derive(Args, Debug)]
#[group(skip)]
pub struct Flags {
    /// Print only the point
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "json")]
    params: Option<Form>,

    /// Choose among the trials whose metric or parameter passes this, such as 'latency_ms<20'
    #[arg(long = "where", value_name = "LIMIT")]
    limits: Vec<Comparison>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Form {
    /// A JSON object, as --first takes it
    Json,
    /// NAME=value lines, quoted for a shell
    Env,
}

fn print_assignments(line: &TrialLine) -> Result<(), Failure> {
    let quoted = |text: &str| {
        let fault = || Failure::bad_input(format!("a shell cannot hold {text:?}; use --params json"));
        shlex::try_quote(text).map(String::from).map_err(|_| fault())
    };
    let mut text = String::new();
    for (name, value) in &line.params_as_typed() {
        text += &format!("{}={}\n", quoted(name)?, quoted(&text_of(value))?);
    }
    io::stdout().write_all(text.as_bytes()).map_err(Failure::from_output)
}

pub fn run(study: &mut Study, flags: &Flags) -> Result<Exit, Failure> {
    let history = study.history()?;
    let status = study.status()?;
    let is_over = status.is_over();
    let judge = study.judge();
    let best = history.best_where(judge, &flags.limits).map_err(cured)?;
    let Some(first) = best.first() else {
        let lack = if status.complete == 0 { "yet" } else { "that passes --where; loosen that" };
        let fault = format!("the study {:?} has no complete trial {lack}", study.tag());
        return Err(Failure::new(Exit::NothingToGive, fault));
    };
    if flags.params == Some(Form::Env) && best.len() > 1 {
        let fault =
            format!("{} trials are on the front; pick one with --where, or use --params json", best.len());
        return Err(Failure::bad_input(fault));
    }
    best.iter().try_for_each(|trial| match flags.params {
        Some(Form::Env) => print_assignments(&study.line_of(trial)),
        Some(Form::Json) => emit(&trial.params),
        None => emit(&study.line_of(trial)),
    })?;
    if status.is_damaged && !is_over && !status.is_live {
        return Err(Failure::failed(
            "this is only the best of the results that can still be read; run the search again, which redoes the others",
        ));
    }
    let is_satisfied = best.iter().any(|trial| judge.is_satisfied(&trial.metrics));
    if !judge.is_feasible(&first.metrics) || (is_over && !is_satisfied) {
        let fault = format!("this is the closest trial; none meets \"{}\"", judge.goal);
        return Err(Failure::new(Exit::TargetMissed, fault));
    }
    Ok(Exit::Done)
}
