//! The shape of a model, in Marian's options.

use crate::Error;
use crate::kernels::{Activation, Heads};
use crate::options::{MODEL, Options, UNSUPPORTED_MODELS, yaml};
use crate::text::excerpt;
use crate::vocab::MOST_IDS;

const ACTIVATIONS: [(&str, Activation); 3] =
    [("relu", Activation::Relu), ("swish", Activation::Swish), ("gelu", Activation::Gelu)];

/// Everything that decides which tensors a model has and what it computes. Pairs are the source's and the target's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Architecture {
    /// The sizes of the vocabularies; 0 while they are not known.
    pub words: [usize; 2],
    /// The values of a token between blocks.
    pub width: usize,
    /// Layers of the encoder and the decoder.
    pub depths: [usize; 2],
    /// Attention heads.
    pub heads: usize,
    /// The values of a token inside feed-forward blocks.
    pub inner_widths: [usize; 2],
    /// The nonlinearity there.
    pub activation: Activation,
    /// Marian's letters for the steps before a block.
    pub before_block: String,
    /// Those after a block.
    pub after_block: String,
    /// Those after the embeddings.
    pub after_embedding: String,
    /// Those after the last block.
    pub on_top: String,
    /// Whether source and target share their embeddings.
    pub ties_source: bool,
    /// Whether the output layer is the target's embeddings.
    pub ties_output: bool,
    /// Whether the output layer has a bias.
    pub has_output_bias: bool,
}

impl Architecture {
    /// Reads and checks it.
    pub fn from_options(options: &Options) -> Result<Self, Error> {
        options.choice("type", &[("transformer", ())])?;
        options.refuse_unsupported(UNSUPPORTED_MODELS)?;
        let words = match options.numbers("dim-vocabs", 0..=MOST_IDS as usize)?[..] {
            [] => [0; 2],
            [both] => [both; 2],
            [source, target] => [source, target],
            _ => {
                return Err(
                    options.fault("dim-vocabs", "a model has one source and one target; give two sizes")
                );
            }
        };
        let (width, heads) =
            (options.number("dim-emb", 4..=65_536)?, options.number("transformer-heads", 1..=4096)?);
        if width % 2 != 0 || width % heads != 0 {
            return Err(options.fault("dim-emb", format!("{width} must be even and a multiple of transformer-heads, which is {heads}; change either")));
        }
        let inner = options.number("transformer-dim-ffn", 1..=1 << 20)?;
        let decoder_inner = options.number("transformer-decoder-dim-ffn", 0..=1 << 20)?;
        let ties_all = options.switch("tied-embeddings-all")?;
        Ok(Self {
            words,
            width,
            depths: [options.number("enc-depth", 1..=1000)?, options.number("dec-depth", 1..=1000)?],
            heads,
            inner_widths: [inner, if decoder_inner == 0 { inner } else { decoder_inner }],
            activation: options.choice("transformer-ffn-activation", &ACTIVATIONS)?,
            before_block: letters(options, "transformer-preprocess", "dn")?,
            after_block: letters(options, "transformer-postprocess", "dan")?,
            after_embedding: letters(options, "transformer-postprocess-emb", "dn")?,
            on_top: letters(options, "transformer-postprocess-top", "dn")?,
            ties_source: ties_all || options.switch("tied-embeddings-src")?,
            ties_output: ties_all || options.switch("tied-embeddings")?,
            has_output_bias: !options.switch("output-omit-bias")?,
        })
    }

    pub(crate) fn heads(&self) -> Heads {
        Heads { count: self.heads, width: self.width / self.heads }
    }

    fn entries(&self) -> [(&'static str, Vec<String>); MODEL.1.len()] {
        let one = |value: &dyn ToString| vec![value.to_string()];
        let activation =
            ACTIVATIONS.iter().find(|(_, known)| *known == self.activation).map_or("", |(name, _)| name);
        let [inner, decoder_inner] = self.inner_widths;
        [
            ("type", one(&"transformer")),
            ("dim-vocabs", self.words.map(|words| words.to_string()).to_vec()),
            ("dim-emb", one(&self.width)),
            ("enc-depth", one(&self.depths[0])),
            ("dec-depth", one(&self.depths[1])),
            ("transformer-heads", one(&self.heads)),
            ("transformer-dim-ffn", one(&inner)),
            ("transformer-decoder-dim-ffn", one(&if decoder_inner == inner { 0 } else { decoder_inner })),
            ("transformer-ffn-activation", one(&activation)),
            ("transformer-preprocess", one(&self.before_block)),
            ("transformer-postprocess", one(&self.after_block)),
            ("transformer-postprocess-emb", one(&self.after_embedding)),
            ("transformer-postprocess-top", one(&self.on_top)),
            ("tied-embeddings", one(&(self.ties_output && !self.ties_source))),
            ("tied-embeddings-src", one(&(self.ties_source && !self.ties_output))),
            ("tied-embeddings-all", one(&(self.ties_source && self.ties_output))),
            ("output-omit-bias", one(&!self.has_output_bias)),
        ]
    }

    /// The YAML that a model file holds.
    pub fn to_yaml(&self) -> String {
        let lines = self.entries().map(|(key, values)| yaml::line(key, &values, values.len() > 1));
        // Converters of Marian's models read these too.
        lines.concat()
            + "transformer-ffn-depth: 2\ntransformer-decoder-autoreg: \"self-attention\"\n\
            transformer-no-projection: false\ntransformer-guided-alignment-layer: \"last\"\n"
    }

    /// The given `options` that ask for another architecture: each one's name, and this one's value.
    pub fn contradictions(&self, options: &Options) -> Vec<(&'static str, String)> {
        let own = self.entries();
        own.iter()
            .filter(|(key, _)| *key != "dim-vocabs" && options.has(key))
            .filter_map(|(key, values)| {
                let line = |(other, values): &(&str, Vec<String>)| match other == key {
                    true => yaml::line(key, &options.list(key), true),
                    false => yaml::line(other, values, true),
                };
                let changed =
                    Options::parse(crate::options::TRAINER, &own.iter().map(line).collect::<String>(), "");
                let is_same = changed
                    .and_then(|changed| Self::from_options(&changed))
                    .is_ok_and(|changed| changed == *self);
                (!is_same).then(|| (*key, values.join(" ")))
            })
            .collect()
    }
}

fn letters(options: &Options, name: &str, allowed: &str) -> Result<String, Error> {
    let letters = options.text(name)?.to_lowercase();
    if letters.chars().all(|letter| allowed.contains(letter) && letters.matches(letter).count() == 1) {
        return Ok(letters);
    }
    Err(options.fault(
        name,
        format!(
            "{:?} is not supported; use the letters of {allowed:?}, each at most once",
            excerpt(&letters)
        ),
    ))
}
