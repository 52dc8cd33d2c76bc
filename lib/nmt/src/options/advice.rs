//! Errors and notes in the words of someone who gave options: with the flag that is at fault, or that cures it.

use super::Options;
use crate::vocabularies::{SEGMENTERS, is_word_list};
use crate::{Change, Defect, Error, Flaw, Note, Purpose};

impl Options {
    /// The message of `error`.
    pub fn explain(&self, error: &Error) -> String {
        let blame = |name| self.fault(name, error).to_string();
        let ties_all = self.switch("tied-embeddings-all").is_ok_and(|ties| ties);
        match error {
            Error::SizeCutsSymbols(_) => blame("dim-vocabs"),
            Error::TiesUnequalSizes(_) => {
                blame(if ties_all { "tied-embeddings-all" } else { "tied-embeddings-src" })
            }
            Error::Memory { .. } => blame("dim-emb"),
            Error::NoSeed => blame("seed"),
            Error::Int8InTraining => blame("precision") + "; give float32 or bfloat16",
            Error::NoEnd => blame("after"),
            Error::MuonOnGpu => blame("optimizer") + "; give --optimizer adam, or leave the GPUs out",
            Error::NoArchitecture => self.architecture().err().as_ref().unwrap_or(error).to_string(),
            Error::Checkpoint(_) => format!("{error}. Or add --restart to start afresh"),
            Error::Diverged { .. } => {
                format!("{error}. Lower --learn-rate, lengthen --lr-warmup or set --clip-norm")
            }
            Error::ScriptNotStarted { .. } | Error::NoScore { .. } => format!("--valid-script-path {error}"),
            Error::File { path, defect: defect @ Defect::VocabularySize { words, side, .. } } => {
                let [source, target] = words;
                let cure = "give the vocabulary that it was trained with";
                format!("{}: {defect}; ", path.display())
                    + &if path.ends_with(SEGMENTERS[*side]) {
                        "an OPUS-MT model takes its ids from the .yml in its folder, so leave --vocabs out"
                            .into()
                    } else if is_word_list(path) {
                        format!("{cure}, and --dim-vocabs {source} {target} if it was trained with that")
                    } else {
                        cure.into()
                    }
            }
            Error::File { path, defect } => format!("{}: {}", path.display(), self.explain_defect(defect)),
            _ => error.to_string(),
        }
    }

    fn explain_defect(&self, defect: &Defect) -> String {
        let changed = |change, cure| {
            let what = flag_of_change(change);
            format!(
                "{what} has changed since this was written; restore it, or add --restart to start afresh, or {cure}"
            )
        };
        let cure = match defect {
            Defect::Changed(change) => return changed(change, "give --model another path"),
            Defect::OtherCorpus(change) => {
                return changed(change, "--no-restore-corpus to go on with the new pairs");
            }
            Defect::WrittenTwice(one, other) => {
                let [one, other] = [one, other].map(flag_of);
                return format!("both --{one} and --{other} would write it; give one of them another path");
            }
            Defect::ReplacesInput { purpose, .. } => &format!("; give --{} another path", flag_of(purpose)),
            Defect::CopiesReplaceInput(_) | Defect::NoPlainFile => "; give --model another path",
            Defect::OfTransformers => "; give their folder as --pretrained-model, and --model another path",
            Defect::NoExport => "; give --out another folder",
            Defect::BeingTrained => ", or give --model another path",
            Defect::BeingWritten => ", or give --output another path",
            Defect::NoIndex => ", or give --corpus-index another path",
            Defect::OtherVocabulary { .. } => "; check --vocabs, their order, and any --segmenters",
            Defect::NotPretrainedWith { .. } => {
                "; check --vocabs and their order, or add --other-vocabs to give its ids new meanings"
            }
            Defect::CutAlready(_) => ", or with a .yml vocabulary add --segmenters none",
            Defect::MostlyUnknown { .. } => ", and the order of --vocabs, or raise --max-unknown",
            Defect::NoPairs { has_overlong: true, .. } => "; raise --max-length",
            Defect::NoPairs { .. } => "; give text with a sentence in each line",
            Defect::ManyOverlong { .. } => ", or give --max-length to keep or to skip them",
            Defect::TooLong { .. } => {
                &format!(", or give a --{} that keeps or cuts the rest", self.length_flag())
            }
            Defect::TooShortForBleu(_) => "; use --valid-metrics chrf",
            _ => "",
        };
        format!("{defect}{cure}")
    }

    /// The message of `note`.
    pub fn explain_note(&self, note: &Note) -> String {
        let text = note.to_string();
        match note {
            Note::NoCheckpoint(_) => text + "; --restart starts afresh",
            Note::Stalled => text + "; raise --early-stopping to go on",
            Note::Skipped { flaw: Flaw::Overlong(_), .. } | Note::Cropped { .. } => {
                text.replace("more than", "more than --max-length")
            }
            Note::CutAtLimit(_) if self.has("max-length-factor") => {
                text.replace("their limit", "--max-length-factor")
            }
            Note::CutAtLimit(_) => text.replace("their limit", "--max-output-length"),
            Note::BatchFitted(_) => text + "; --global-batch-words sets another size",
            Note::LinesCut { file, lines, longest } => {
                format!("{}: {lines} cut to --{} {longest}", file.display(), self.length_flag())
            }
            _ => text,
        }
    }

    /// The message about the options that were given in vain, if any were.
    pub fn idle_note(&self) -> Option<String> {
        // Training is always synchronous, and tabs are seen by themselves.
        let fits = self.fits_batch();
        let idle = Vec::from_iter(self.idle().into_iter().filter(|name| {
            !(matches!(*name, "sync-sgd" | "tsv")
                || (fits && matches!(*name, "workspace" | "mini-batch-fit")))
        }));
        (!idle.is_empty())
            .then(|| format!("these options of Marian have no effect here: {}", idle.join(", ")))
    }

    /// The limit of text in which every line counts.
    fn length_flag(&self) -> &str {
        self.tool.keys().map(|key| key.name).find(|&name| name == "valid-max-length").unwrap_or("max-length")
    }
}

fn flag_of_change(change: &Change) -> String {
    match change {
        Change::LengthLimit => "--max-length or --max-length-crop".into(),
        Change::Seed(seed) => format!("--seed, which was {seed},"),
        Change::Option { .. } => format!("--{change}"),
        Change::Shuffling => "--shuffle".into(),
        Change::Optimiser => "--optimizer".into(),
        Change::Normalising => "--normalize-gradient".into(),
        _ => change.to_string(),
    }
}

fn flag_of(purpose: &Purpose) -> &'static str {
    match purpose {
        Purpose::Model => "model",
        Purpose::CorpusIndex => "corpus-index",
        Purpose::Vocabulary => "vocabs",
        Purpose::ValidationOutput => "valid-translation-output",
        Purpose::Gradient => "write-gradient",
        Purpose::Answers => "output",
        Purpose::Export => "out",
        Purpose::Log => "log",
        Purpose::ValidationLog => "valid-log",
    }
}
