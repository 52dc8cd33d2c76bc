//! What the translation tools share: Marian's command line, and the choice of threads, instructions and GPUs.

pub mod log;

use clap::{Arg, ArgMatches, Command};
use muster_gpu::{Gpu, Precision};
use muster_nmt::Error;
use muster_nmt::gpu::Device;
use muster_nmt::kernels::Simd;
use muster_nmt::options::{ALIASES, Arity, Key, Options, Tool};

use muster_cli::threads;
use muster_job::devices::{self, Place};

/// The letters of Marian's options that are not used here.
const OTHER_LETTERS: [(&str, char); 3] = [("workspace", 'w'), ("tempdir", 'T'), ("gemm-type", 'g')];

/// What a tool says of itself.
pub trait Described {
    /// Its options.
    const TOOL: Tool;
    /// Its name, its purpose, and the end of its help.
    const TEXTS: [&'static str; 3];
}

/// The flags on a command line, as text.
pub struct Flags<T> {
    given: Vec<(String, Vec<String>)>,
    tool: std::marker::PhantomData<T>,
}

impl<T: Described> Flags<T> {
    /// The options of the flags, their configs and their presets.
    pub fn options(&self) -> Result<Options, Error> {
        Options::gather(T::TOOL, self.given.clone())
    }
}

fn argument(key: &Key) -> Arg {
    let has_default = !matches!(key.default, "" | "false");
    let help =
        if has_default { format!("{} [default: {}]", key.help, key.default) } else { key.help.to_owned() };
    let aliases = ALIASES.into_iter().filter(|&(_, name)| name == key.name).map(|(alias, _)| alias);
    let argument = Arg::new(key.name).long(key.name).short(key.short).aliases(aliases).help(help);
    let argument = argument
        .value_name(if key.arity == Arity::Optional("true") { "BOOL" } else { "VALUE" })
        .allow_negative_numbers(true);
    match key.arity {
        Arity::One => argument,
        Arity::Optional(bare) => argument.num_args(0..=1).default_missing_value(bare),
        Arity::Many if key.name == "config" => argument.num_args(1..).action(clap::ArgAction::Append),
        Arity::Many => argument.num_args(1..),
    }
}

impl<T: Described> clap::CommandFactory for Flags<T> {
    fn command() -> Command {
        let [name, about, after] = T::TEXTS;
        let command = Command::new(name).about(about).after_help(after).version(env!("CARGO_PKG_VERSION"));
        let used = T::TOOL
            .groups
            .iter()
            .flat_map(|&(heading, keys)| keys.iter().map(move |key| argument(key).help_heading(heading)));
        let others = T::TOOL.other_names().filter(|&name| name != "version").map(|name| {
            let letter =
                OTHER_LETTERS.into_iter().find(|&(known, _)| known == name).map(|(_, letter)| letter);
            Arg::new(name)
                .long(name)
                .short(letter)
                .num_args(0..)
                .default_missing_value("true")
                .allow_negative_numbers(true)
                .hide(true)
        });
        command.args_override_self(true).args(used).args(others)
    }

    fn command_for_update() -> Command {
        Self::command()
    }
}

impl<T> clap::FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name: &str| matches.get_many::<String>(name).into_iter().flatten().cloned().collect();
        Ok(Self {
            given: matches.ids().map(|name| (name.to_string(), values(name.as_str()))).collect(),
            tool: Default::default(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.given.extend(Self::from_arg_matches(matches)?.given);
        Ok(())
    }
}

impl<T: Described> clap::Parser for Flags<T> {}

/// The config that `--dump-config` asks for, if it is given.
pub fn dumped_config(options: &Options) -> Result<Option<String>, Error> {
    let kinds = [("", None), ("full", Some(true)), ("minimal", Some(false)), ("expand", Some(false))];
    Ok(options.choice("dump-config", &kinds)?.map(|is_full| options.to_yaml(is_full)))
}

/// Tells `note` of the options that were given in vain.
pub fn report_idle(options: &Options, note: impl Fn(String)) {
    // Training is always synchronous, and tabs are seen by themselves.
    let idle: Vec<&str> =
        options.idle().into_iter().filter(|name| !matches!(*name, "sync-sgd" | "tsv")).collect();
    if !idle.is_empty() {
        note(format!("these options of Marian have no effect here: {}", idle.join(", ")));
    }
}

/// The threads of a process that shares its cores with `sharers - 1` others.
pub fn thread_count(options: &Options, sharers: usize) -> Result<usize, Error> {
    Ok(match options.number("threads", 0..=4096)? {
        0 => threads::fair_share(sharers),
        count => count,
    })
}

/// The instructions that `--simd` and `--precision` ask for. What the CPU cannot do goes to `note`.
pub fn simd(options: &Options, note: impl Fn(String)) -> Result<Simd, Error> {
    let available = Simd::available();
    let choices = Vec::from_iter(available.iter().map(|&simd| (simd.name(), simd)));
    let from_environment = std::env::var("MUSTER_SIMD").unwrap_or_default();
    let simd = match [options.text("simd")?, &from_environment].into_iter().find(|name| !name.is_empty()) {
        Some(name) => options.choose("simd", name, &choices)?,
        None => available[0],
    };
    let wanted = precision(options)?;
    Ok(match (wanted, simd.with_bfloat16()) {
        ("float32", _) => simd,
        ("bfloat16", Some(narrow)) => narrow,
        _ => {
            note(format!("this CPU's {} has no {wanted} products, so it computes in float32", simd.name()));
            simd
        }
    })
}

fn precision(options: &Options) -> Result<&'static str, Error> {
    let names = ["float32", "f32", "bfloat16", "bf16", "tf32", "tensorfloat32"];
    let meanings = [names[0], names[0], names[2], names[2], names[4], names[4]];
    let choices = Vec::from_iter(names.into_iter().zip(meanings));
    let given = options.list("precision");
    if given.contains(&"float16") {
        return Err(options.fault("precision", "there is no float16 here; give bfloat16 or float32"));
    }
    // Marian's further values are the optimiser's and the saved model's.
    for value in given.iter().skip(1) {
        options.choose("precision", value, &choices[..2])?;
    }
    options.choose("precision", given.first().unwrap_or(&names[0]), &choices)
}

/// The numbers of this process's GPUs; none for the CPU. `wants_gpu` is what `--device` says, if it is given.
pub fn gpu_numbers(
    options: &Options,
    wants_gpu: Option<bool>,
    place: Place,
    note: impl Fn(String),
) -> Result<Vec<usize>, Error> {
    let (listed, (rank, ranks)) = (options.numbers::<usize>("devices", 0..=4095)?, place);
    // Marian's configs name devices wherever they run, and CPU threads overrule those.
    let reason_for_cpu = match wants_gpu {
        Some(true) if listed.is_empty() => return Ok(vec![devices::own_number(0, place)]),
        _ if listed.is_empty() => return Ok(listed),
        Some(false) => Some("--device is cpu"),
        Some(true) => None,
        None if options.is_flag("devices") => None,
        None if options.number("threads", 0..=4096)? > 0 => Some("threads are given"),
        None => (!Gpu::has_driver()).then_some("this machine has no NVIDIA driver"),
    };
    if let Some(reason) = reason_for_cpu {
        note(format!("this runs on the CPU in spite of the devices that are named, as {reason}"));
        return Ok(Vec::new());
    }
    if listed.len() % ranks != 0 || (1..listed.len()).any(|at| listed[..at].contains(&listed[at])) {
        return Err(options.fault(
            "devices",
            format!("the {ranks} rank(s) of this host each need as many GPUs of their own; name each once"),
        ));
    }
    Ok(listed[rank * listed.len() / ranks..][..listed.len() / ranks].to_vec())
}

/// Loads the kernels on each of `gpus`, for `--precision`.
pub fn prepare(gpus: &[Gpu], options: &Options) -> Result<Vec<Device>, Error> {
    let precision = match precision(options)? {
        "bfloat16" => Precision::BFloat16,
        "tf32" => Precision::TensorFloat32,
        _ => Precision::Float32,
    };
    gpus.iter().map(|gpu| Device::new(gpu, precision)).collect()
}
