//! Every option: Marian's names and defaults, and a few of our own.

use super::unused::{
    IDLE, IDLE_IN_MODELS, IDLE_IN_TRAINING, IDLE_IN_TRANSLATION, UNSUPPORTED, UNSUPPORTED_MODELS,
    UNSUPPORTED_TRAINING, UNSUPPORTED_TRANSLATION,
};

/// How many values an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    /// One.
    One,
    /// One, or on the command line none, which stands for this.
    Optional(&'static str),
    /// A list.
    Many,
}

/// An option that has an effect.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// Its name in YAML, and after `--`.
    pub name: &'static str,
    /// Its letter, as in Marian.
    pub short: Option<char>,
    /// How many values it takes.
    pub arity: Arity,
    /// Its values when it is not given, with spaces between them.
    pub default: &'static str,
    /// What it does.
    pub help: &'static str,
}

impl Key {
    const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    const fn bare(self, value: &'static str) -> Self {
        Self { arity: Arity::Optional(value), ..self }
    }
}

const fn one(name: &'static str, default: &'static str, help: &'static str) -> Key {
    Key { name, short: None, arity: Arity::One, default, help }
}

const fn many(name: &'static str, default: &'static str, help: &'static str) -> Key {
    Key { arity: Arity::Many, ..one(name, default, help) }
}

const fn switch(name: &'static str, help: &'static str) -> Key {
    one(name, "false", help).bare("true")
}

/// Options under one heading.
pub type Group = (&'static str, &'static [Key]);

/// What a tool accepts.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    /// The options that it uses.
    pub groups: &'static [Group],
    /// Marian's options that it accepts with a note, because they only tune memory, speed or logging.
    pub idle: &'static [&'static str],
    /// Marian's options that it accepts only when they are off.
    pub unsupported: &'static [&'static str],
}

/// `nmt-step`.
pub const TRAINER: Tool = Tool {
    groups: &[FILES, COMMON, RUNNING, MODEL, BATCHES, LEARNING, SCHEDULE, VALIDATION, SEARCH, PIPE],
    idle: &[IDLE, IDLE_IN_MODELS, IDLE_IN_TRAINING],
    unsupported: &[UNSUPPORTED, UNSUPPORTED_MODELS, UNSUPPORTED_TRAINING],
};

/// `nmt-translate`.
pub const TRANSLATOR: Tool = Tool {
    groups: &[TRANSLATION, COMMON, RUNNING, SEARCH, MODEL],
    idle: &[IDLE, IDLE_IN_MODELS, IDLE_IN_TRANSLATION],
    unsupported: &[UNSUPPORTED, UNSUPPORTED_MODELS, UNSUPPORTED_TRANSLATION],
};

/// `nmt-export`. It takes the configs of `nmt-translate`.
pub const EXPORTER: Tool = Tool { groups: &[EXPORT, COMMON, SEARCH, MODEL], ..TRANSLATOR };

#[rustfmt::skip]
const COMMON: Group = ("Configuration", &[
    many("config", "", "YAML files with flags as keys. Later files win, and then the command line").short('c'),
    switch("relative-paths", "In a config: its paths start from its own folder"),
    switch("interpolate-env-vars", "Replace ${NAME} in values by that environment variable"),
    one("dump-config", "", "Print the options as YAML and stop: those given (minimal), or all (full)").bare("full"),
    many("vocabs", "", "The source's and the target's vocabulary: .spm, Marian's .yml, or the vocab.json of transformers").short('v'),
    many("segmenters", "", "The .spm files that cut text for .yml vocabularies, or none [default: source.spm and target.spm, if beside them]"),
    one("max-unknown", "0.5", "Refuse text if a larger share of its characters is <unk>"),
]);

#[rustfmt::skip]
const RUNNING: Group = ("Running", &[
    one("log", "", "Append progress and messages to this file too, in Marian's form"),
    one("threads", "0", "Threads for each process; 0 is its cores, divided among the ranks on its host"),
    many("devices", "", "The GPUs of this host, or all, divided among its ranks. So far they have run only under emulation, never on a real GPU").short('d'),
    many("precision", "float32", "What the factors of large products are rounded to: float32, bfloat16 where the CPU or a GPU has it, on a GPU tf32, or for translating on the CPU int8"),
    one("simd", "", "avx512, avx2 or portable [default: MUSTER_SIMD, or the fastest]"),
]);

#[rustfmt::skip]
pub(super) const MODEL: Group = ("Architecture, unless a model file supplies it", &[
    one("type", "transformer", "Only transformer"),
    many("dim-vocabs", "0 0", "The size of a vocabulary to be made, or to cut a .yml one to; 0 is all of it"),
    one("dim-emb", "512", "The model's width"),
    one("enc-depth", "1", "Encoder layers"),
    one("dec-depth", "1", "Decoder layers"),
    one("transformer-heads", "8", "Attention heads"),
    one("transformer-dim-ffn", "2048", "The width inside feed-forward blocks"),
    one("transformer-decoder-dim-ffn", "0", "The same for the decoder, if not 0"),
    one("transformer-ffn-activation", "swish", "relu, swish or gelu"),
    one("transformer-preprocess", "", "Steps before each block: d dropout, n layer norm. Pre-norm is n").bare(""),
    one("transformer-postprocess", "dan", "Steps after each block: d, n, and a to add its input. Pre-norm is da").bare(""),
    one("transformer-postprocess-emb", "d", "Steps after the embeddings").bare(""),
    one("transformer-postprocess-top", "", "Steps after the last layer. Pre-norm is n").bare(""),
    switch("tied-embeddings", "The output layer shares the target's embeddings"),
    switch("tied-embeddings-src", "Source and target share their embeddings"),
    switch("tied-embeddings-all", "Both"),
    switch("output-omit-bias", "The output layer has no bias"),
    one("transformer-positions", "marian", "Whose frequencies the position vectors have: marian or transformers"),
    switch("transformer-start-vector", "The decoder starts from a learnt vector, and not from zeros"),
]);

#[rustfmt::skip]
const FILES: Group = ("Files", &[
    one("model", "model.npz", "The model to write: .safetensors, or Marian's .npz. Its checkpoint lies beside it").short('m'),
    many("train-sets", "", "Source and target text, or one tab-separated file; plain or gzip; - is standard input").short('t'),
    many("task", "", "Presets: transformer-base, transformer-big, each also with -prenorm"),
    one("pretrained-model", "", "Start from the architecture and weights of this model, or of a folder of OPUS-MT or transformers"),
    switch("other-vocabs", "Accept vocabularies that --pretrained-model was not trained with, if they have its size"),
    switch("restart", "Start afresh in spite of a checkpoint, unless this same command wrote it and was stopped"),
    switch("no-restore-corpus", "If the corpus has changed, go on from the checkpoint with a new epoch"),
    switch("overwrite", "Keep no numbered copy of the model at each --save-freq"),
    one("corpus-index", "", "Where the corpus is kept as ids; runs may share one [default: beside the model]"),
]);

#[rustfmt::skip]
const BATCHES: Group = ("Batches", &[
    one("global-batch-words", "0", "Target tokens in each update, however many ranks share it"),
    one("mini-batch-words", "0", "Otherwise, source tokens for each rank"),
    one("mini-batch", "64", "Otherwise, sentences for each rank"),
    one("optimizer-delay", "1", "Mini-batches that each rank adds up for an update"),
    one("max-length", "", "Skip a pair with more tokens on a side, </s> included [default: 1000, or the checkpoint's]"),
    switch("max-length-crop", "Cut such a pair instead"),
    one("shuffle", "data", "data, or none to keep the corpus's order"),
    switch("no-shuffle", "The same as --shuffle none"),
    one("seed", "0", "For weights, order and dropout; 0 takes the clock"),
]);

#[rustfmt::skip]
const LEARNING: Group = ("Learning", &[
    one("recipe", "none", "fast picks the optimiser and its schedule for the length of the run, over a config's"),
    one("optimizer", "adam", "adam, muon or sgd").short('o'),
    many("optimizer-params", "0.9 0.999 1e-8 0", "The two betas, epsilon and decoupled weight decay. The first beta is Muon's momentum"),
    one("learn-rate", "0.0001", "The learning rate after warm-up, or auto for the recipe's").short('l'),
    one("lr-warmup", "0", "Raise the rate linearly for this long, or auto for the recipe's"),
    one("lr-warmup-start-rate", "0", "The rate that warm-up starts from"),
    many("lr-decay-inv-sqrt", "0", "Decay as the root of N over the time; a second value is when it starts"),
    one("lr-final-decay", "0", "Lower the rate linearly to zero over this last share of the run").bare("1"),
    one("lr-decay", "0", "Multiply the rate by this at times; 0 is never"),
    one("lr-decay-strategy", "epoch+stalled", "Those times: epoch, batches, stalled, epoch+batches or epoch+stalled"),
    many("lr-decay-start", "10 1", "The epoch, update or count of stalls at which they start; two for a strategy with +"),
    one("lr-decay-freq", "50000", "The updates between them, for the strategy batches"),
    switch("lr-decay-reset-optimizer", "Forget the optimiser's moments at each"),
    switch("lr-decay-repeat-warmup", "Warm up again after each"),
    one("clip-norm", "1", "The greatest norm of the gradient; 0 is none"),
    switch("normalize-gradient", "The gradient is the mean over a batch's labels, and not their sum"),
    one("label-smoothing", "0", "The share of each label that is spread over all words"),
    one("exponential-smoothing", "0", "Validate and save a running average of the weights, with this rate").bare("0.0001"),
    one("transformer-dropout", "0", "Dropout at each step d"),
    one("transformer-dropout-attention", "0", "Dropout of attention weights"),
    one("transformer-dropout-ffn", "0", "Dropout inside feed-forward blocks"),
    one("dropout-src", "0", "Dropout of whole source words"),
    one("dropout-trg", "0", "Dropout of whole target words"),
]);

#[rustfmt::skip]
const SCHEDULE: Group = ("Schedule, in updates (500u, 10Ku), target labels (2Mt) or epochs (3e)", &[
    one("after", "0e", "Stop at the first of these, such as 10e,300Ku, counted from the first run; 0 is never").short('a'),
    one("after-epochs", "0", "The same, in epochs").short('e'),
    one("after-batches", "0", "The same, in updates"),
    many("logical-epoch", "1e", "How long an epoch is for --after and --after-epochs"),
    one("disp-freq", "1000u", "How often to print a line"),
    one("disp-first", "0", "Print a line for each of the first N updates too"),
    one("save-freq", "10000u", "How often to write the checkpoint and the model"),
    one("valid-freq", "10000u", "How often to validate"),
]);

#[rustfmt::skip]
const VALIDATION: Group = ("Validation", &[
    many("valid-sets", "", "Source and target text, or one tab-separated file"),
    many("valid-metrics", "cross-entropy", "cross-entropy, ce-mean-words, ce-sum, perplexity, bleu, bleu-segmented, chrf, translation, valid-script"),
    one("early-stopping", "10", "Stop after this many validations in a row without a better value; 0 is never"),
    one("early-stopping-on", "first", "Which metrics must stall: first, any or all"),
    many("early-stopping-epsilon", "0", "How much better a value must be, for each metric"),
    switch("keep-best", "Keep the best model of each metric"),
    switch("valid-reset-stalled", "On resuming, forget how long the metrics have stalled"),
    switch("valid-reset-all", "On resuming, forget their best values too"),
    one("valid-max-length", "", "Cut longer validation sentences [default: none is cut]"),
    one("valid-tokenizer", "auto", "sacreBLEU's tokeniser for bleu: 13a, zh, char, or auto for the references' script"),
    one("valid-log", "", "Append each metric's values to this file, in Marian's form"),
    one("valid-translation-output", "", "Write the translations here; {U}, {E} and {T} are update, epoch and labels"),
    one("valid-script-path", "", "A program that prints a score, higher being better, for a file of translations or a model"),
    many("valid-script-args", "", "Its arguments before that file"),
]);

#[rustfmt::skip]
const SEARCH: Group = ("Beam search", &[
    one("beam-size", "12", "Hypotheses for each sentence").short('b'),
    one("normalize", "0", "Divide a score by the length to this power").short('n').bare("1"),
    one("word-penalty", "0", "Subtract this from a score for each token").bare("0"),
    one("max-length-factor", "", "Cut translations at this many lengths of their source [default: let them end]"),
    one("max-output-length", "", "Cut translations at this many tokens"),
    one("beam-rule", "marian", "marian narrows the beam as hypotheses end; transformers, transformers-early and transformers-late keep it full"),
    switch("allow-unk", "Let translations hold <unk>"),
]);

#[rustfmt::skip]
const PIPE: Group = ("One update as a pipe", &[
    one("write-gradient", "", "Write this rank's gradient of the next update to a file, where {rank} is its number, and name it in a line"),
    switch("apply-gradient", "Apply the summed gradient that a line on standard input names"),
]);

#[rustfmt::skip]
const TRANSLATION: Group = ("Translation", &[
    many("model", "", "The model: .safetensors, Marian's .npz, or a folder of OPUS-MT or transformers. Several are an ensemble").short('m'),
    many("weights", "", "What each model's log-probabilities are multiplied by [default: 1]"),
    one("input", "-", "Text to translate, plain or gzip. Ranks share a file").short('i'),
    one("output", "-", "Where to write. With an --input file, a stopped run resumes").short('o'),
    switch("n-best", "Print the whole beam, as Marian does: line ||| text ||| F0= log-probability ||| score"),
    many("score", "", "Print the log-probability of each pair of these two files, or of one with tabs"),
    switch("no-spm-decode", "Print pieces instead of text"),
    one("max-length", "", "Cut longer lines to this many tokens [default: refuse more than 1000, or 8191 with --score]"),
    one("max-length-crop", "", "Whether a longer line is cut, or else refused [default: cut if --max-length is given]").bare("true"),
]);

#[rustfmt::skip]
const EXPORT: Group = ("Export", &[
    many("model", "", "The model: .safetensors, Marian's .npz, or a folder of OPUS-MT or transformers").short('m'),
    one("to", "", "marian, for Marian and CTranslate2's converter; or transformers"),
    one("out", "", "The folder to write"),
]);

/// Other names of options: Marian's, and ours.
pub const ALIASES: [(&str, &str); 3] =
    [("cpu-threads", "threads"), ("no-reload", "restart"), ("models", "model")];

/// Options whose values are paths.
pub(super) const PATHS: &str = "config model vocabs segmenters train-sets valid-sets pretrained-model corpus-index \
    valid-translation-output valid-script-path input output out score log valid-log";

/// Options in which ranks may differ.
pub(super) const OWN: &str = "config relative-paths interpolate-env-vars task vocabs segmenters corpus-index threads \
    simd precision devices valid-script-args log valid-log";

const BASE: &str = "{dim-emb: 512, transformer-heads: 8, transformer-dim-ffn: 2048, learn-rate: 0.0003, \
    optimizer-params: [0.9, 0.98, 1e-9], lr-warmup: 16000, lr-decay-inv-sqrt: 16000}";
const BIG: &str = "{dim-emb: 1024, transformer-heads: 16, transformer-dim-ffn: 4096, learn-rate: 0.0002, \
    optimizer-params: [0.9, 0.998, 1e-9], lr-warmup: 8000, lr-decay-inv-sqrt: 8000}";
const PRE_NORM: &str =
    "{transformer-preprocess: n, transformer-postprocess: da, transformer-postprocess-top: n}";
const EVERY_TASK: &str = "{enc-depth: 6, dec-depth: 6, tied-embeddings-all: true, transformer-ffn-activation: relu, \
    transformer-dropout: 0.1, max-length: 100, mini-batch: 1000, label-smoothing: 0.1, clip-norm: 0, \
    exponential-smoothing: 0.0001, beam-size: 8, normalize: 1}";

/// What `--recipe fast` stands for.
pub(super) const FAST: &str = "{optimizer: muon, optimizer-params: [0.9, 0.98, 1e-9, 0.1], learn-rate: auto, lr-warmup: auto, \
    lr-warmup-start-rate: 0, lr-decay-inv-sqrt: 0, lr-decay: 0, lr-final-decay: 0.4}";

/// The presets of `--task`, each as a few configs.
pub(super) const TASKS: [(&str, &[&str]); 4] = [
    ("transformer-base", &[EVERY_TASK, BASE]),
    ("transformer-big", &[EVERY_TASK, BIG]),
    ("transformer-base-prenorm", &[EVERY_TASK, BASE, PRE_NORM]),
    ("transformer-big-prenorm", &[EVERY_TASK, BIG, PRE_NORM]),
];

impl Tool {
    /// The options that it uses.
    pub fn keys(self) -> impl Iterator<Item = &'static Key> {
        self.groups.iter().flat_map(|(_, keys)| *keys)
    }

    /// The names of those that it accepts and does not use.
    pub fn other_names(self) -> impl Iterator<Item = &'static str> {
        let names = self.idle.iter().chain(self.unsupported).flat_map(|names| names.split_whitespace());
        names.map(|name| name.split_once('=').map_or(name, |(name, _)| name))
    }
}
