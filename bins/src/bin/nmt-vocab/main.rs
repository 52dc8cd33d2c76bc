//! `nmt-vocab`: trains a vocabulary, and shows how one cuts text.

mod filter;
mod training;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Parser};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::finish;
use muster_cli::threads;
use muster_nmt::vocab::{Settings, Vocabulary};

/// Trains a vocabulary for translation, or shows how one cuts text
#[derive(Parser)]
#[command(
    name = "nmt-vocab",
    version,
    arg_required_else_help = true,
    override_usage = "nmt-vocab [OPTIONS] --out <FILE> <TEXT>...\n       \
                      nmt-vocab [OPTIONS] --vocab <FILE> <--encode|--decode> [TEXT]...",
    group = ArgGroup::new("task").args(["out", "vocab", "max_size"]).required(true),
    group = ArgGroup::new("direction").args(["encode", "decode"]).conflicts_with("out"),
    after_help = "Example:\n  nmt-vocab --size 8000 --out joint.spm train.en train.de\n  \
                  echo 'A dog runs.' | nmt-vocab --vocab joint.spm --encode"
)]
struct Flags {
    /// Text with a sentence on each line, plain or gzipped; - is standard input, which --vocab reads by default
    #[arg(value_name = "TEXT")]
    inputs: Vec<PathBuf>,

    /// The vocabulary to write: a .spm of unigram pieces, or a .yml of whole words
    #[arg(long, value_name = "FILE", requires = "inputs", help_heading = "Training")]
    out: Option<PathBuf>,

    /// How many ids, with </s> and <unk> [default: 32000 pieces, or all words]
    #[arg(long, value_name = "N", conflicts_with = "vocab", help_heading = "Training")]
    size: Option<usize>,

    /// As marian-vocab: print the .yml of at most N whole words, from standard input by default; 0 is all
    #[arg(short, long, value_name = "N", conflicts_with_all = ["size", "direction", "ids", "segmenter"], help_heading = "Training")]
    max_size: Option<usize>,

    /// Only this tab-separated field, counted from 1 [default: all]
    #[arg(long, value_name = "N", conflicts_with = "vocab", help_heading = "Training")]
    tsv_field: Option<NonZeroUsize>,

    /// The share of the text whose characters get pieces; the others are lost [default: none is lost]
    #[arg(long, value_name = "SHARE", conflicts_with = "vocab", help_heading = "Training")]
    character_coverage: Option<f64>,

    /// The most characters of distinct words to learn pieces from; beyond it rare words are sampled
    #[arg(
        long,
        value_name = "N",
        default_value_t = Settings::default().sample_characters,
        value_parser = clap::value_parser!(u32).range(1000..=2_000_000_000),
        conflicts_with = "vocab",
        help_heading = "Training"
    )]
    sample_characters: u32,

    /// Threads to train with [default: the cores this process may use]
    #[arg(long, value_name = "N", conflicts_with = "vocab", help_heading = "Training")]
    threads: Option<NonZeroUsize>,

    /// The vocabulary to use: .spm, .model, .yml, .yaml, .json, or a word on each line
    #[arg(long, value_name = "FILE", requires = "direction", help_heading = "Cutting and joining")]
    vocab: Option<PathBuf>,

    /// The .spm that cuts text for a .yml vocabulary, as in OPUS-MT
    #[arg(long, value_name = "FILE", conflicts_with = "out", help_heading = "Cutting and joining")]
    segmenter: Option<PathBuf>,

    /// Print the pieces of each line
    #[arg(long, help_heading = "Cutting and joining")]
    encode: bool,

    /// Print the text of each line of pieces
    #[arg(long, help_heading = "Cutting and joining")]
    decode: bool,

    /// Ids in place of pieces
    #[arg(long, conflicts_with = "out", help_heading = "Cutting and joining")]
    ids: bool,
}

fn main() -> ExitCode {
    finish(run(muster_cli::usage::parse()).map(|()| Exit::Done))
}

fn run(mut flags: Flags) -> Result<(), Failure> {
    if flags.inputs.is_empty() {
        flags.inputs.push("-".into());
    }
    if flags.vocab.is_none() {
        threads::start(flags.threads.map_or_else(|| threads::fair_share(1), NonZeroUsize::get))?;
        let settings = Settings {
            size: flags.size.or(flags.max_size.filter(|&size| size > 0)),
            tsv_field: flags.tsv_field.map(|field| field.get() - 1),
            character_coverage: flags.character_coverage,
            sample_characters: flags.sample_characters,
        };
        match &flags.out {
            Some(out) => training::run(out, &flags.inputs, &settings)?,
            None => training::print_words(&flags.inputs, &settings)?,
        }
    } else if let Some(path) = &flags.vocab {
        let vocabulary = Vocabulary::open(path, flags.segmenter.as_deref()).map_err(Failure::bad_input)?;
        let filter = filter::Filter { vocabulary, decodes: flags.decode, uses_ids: flags.ids };
        flags.inputs.iter().try_for_each(|input| filter.run(input))?;
    }
    Ok(())
}
