//! A tool's flags: parsing them, and writing them as a man page, as completions or for the manual.

use std::fmt::Write;
use std::path::Path;

use clap::{Arg, Command, Parser};
use clap_complete::Shell;

use crate::destination::Destination;
use crate::exit::{Exit, Failure};
use crate::output::finish;

/// The flags of this process. For `--help`, `--generate` or a mistake, it ends here.
pub fn parse<Flags: Parser>() -> Flags {
    if let Some(generated) = generate(&mut Flags::command()) {
        let code = generated.as_ref().map_or_else(|failure| failure.exit, |&exit| exit);
        finish(generated);
        std::process::exit(code as i32);
    }
    Flags::parse()
}

/// Answers `TOOL --generate FORM`, if that is the command line.
pub fn generate(command: &mut Command) -> Option<Result<Exit, Failure>> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|flag| flag == "--generate")?;
    let (form, mut text) = (arguments.next().unwrap_or_default(), Vec::new());
    let name = command.get_name().to_owned();
    command.build();
    match form.to_str().map(|form| (form, form.parse::<Shell>())) {
        Some(("man", _)) => man_page(command, &mut text).expect("memory takes any text"),
        Some(("markdown", _)) => text = markdown(command, &name).into_bytes(),
        Some((_, Ok(shell))) => clap_complete::generate(shell, command, name, &mut text),
        _ => {
            return Some(Err(Failure::bad_input(
                "--generate needs a form; give man, markdown, bash, zsh or fish",
            )));
        }
    }
    Some(Destination::open(Path::new("-")).and_then(|mut output| output.put(&text)).map(|()| Exit::Done))
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| inner.get_name() != "help" && !inner.is_hide_set())
}

/// One page, in which each subcommand has a section.
fn man_page(command: &Command, page: &mut Vec<u8>) -> std::io::Result<()> {
    clap_mangen::Man::new(command.clone()).render(page)?;
    for inner in subcommands(command) {
        let mut options = Vec::new();
        clap_mangen::Man::new(inner.clone()).render_options_section(&mut options)?;
        let heading = format!(".SH \"OPTIONS OF {}\"", inner.get_name().to_uppercase());
        page.extend(String::from_utf8_lossy(&options).replacen(".SH OPTIONS", &heading, 1).bytes());
    }
    Ok(())
}

fn markdown(command: &Command, name: &str) -> String {
    let mut text = format!("\n## {name}\n\n{}.\n", command.get_about().unwrap_or_default());
    let is_shown = |flag: &&Arg| {
        let is_inherited = flag.is_global_set() && name.contains(' ');
        !(flag.is_hide_set() || is_inherited || matches!(flag.get_id().as_str(), "help" | "version"))
    };
    let rows = String::from_iter(command.get_arguments().filter(is_shown).map(row));
    if !rows.is_empty() {
        let _ = write!(text, "\n| Flag | Meaning |\n|---|---|\n{rows}");
    }
    text.extend(subcommands(command).map(|inner| markdown(inner, &format!("{name} {}", inner.get_name()))));
    text
}

fn row(flag: &Arg) -> String {
    let mut meaning = flag.get_help().unwrap_or_default().to_string();
    if flag.get_action().takes_values() {
        let choices =
            Vec::from_iter(flag.get_possible_values().iter().map(|value| value.get_name().to_owned()));
        let defaults =
            Vec::from_iter(flag.get_default_values().iter().map(|value| value.display().to_string()));
        let variable = Vec::from_iter(flag.get_env().map(|name| name.display().to_string()));
        for (label, values) in [("one of", choices), ("default", defaults), ("or", variable)] {
            if !values.is_empty() {
                let _ = write!(meaning, " [{label}: {}]", values.join(", "));
            }
        }
    }
    let letter = flag.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let meaning = meaning.replace('|', "\\|").replace('<', "&lt;").replace('*', "\\*").replace('\n', " ");
    format!("| `{letter}{}` | {meaning} |\n", flag.to_string().replace('|', "\\|"))
}
