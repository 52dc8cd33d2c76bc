//! The shape of a model, to and from Marian's options.

use std::path::Path;

use muster_formats::spelling::excerpt;

use super::keys::{MODEL, TRAINER};
use super::unused::UNSUPPORTED_MODELS;
use super::{Options, yaml};
use crate::model::are_steps;
use crate::vocab::MOST_IDS;
use crate::{Activation, Architecture, Defect, Error, Frequencies};

const ACTIVATIONS: [(&str, Activation); 3] =
    [("relu", Activation::Relu), ("swish", Activation::Swish), ("gelu", Activation::Gelu)];
const FREQUENCIES: [(&str, Frequencies); 2] =
    [("marian", Frequencies::Marian), ("transformers", Frequencies::Transformers)];

impl Default for Architecture {
    /// Marian's.
    fn default() -> Self {
        Options::new(TRAINER).architecture().expect("the defaults are valid")
    }
}

impl Options {
    pub(super) fn vocabulary_sizes(&self) -> Result<[usize; 2], Error> {
        let sizes = self.numbers("dim-vocabs", 0..=MOST_IDS as usize)?;
        Ok(self
            .both_sides("dim-vocabs", &sizes, "a model has one source and one target; give two sizes")?
            .unwrap_or([0; 2]))
    }

    /// The shape of a model whose file does not supply one.
    pub fn architecture(&self) -> Result<Architecture, Error> {
        self.choice("type", &[("transformer", ())])?;
        self.refuse_unsupported(UNSUPPORTED_MODELS)?;
        let width = self.number("dim-emb", 4..=65_536)?;
        let heads = self.number("transformer-heads", 1..=4096)?;
        if width % 2 != 0 || width % heads != 0 {
            let fault = format!(
                "{width} must be even and a multiple of transformer-heads, which is {heads}; change either"
            );
            return Err(self.fault("dim-emb", fault));
        }
        let inner = self.number("transformer-dim-ffn", 1..=1 << 20)?;
        let decoder_inner = self.number("transformer-decoder-dim-ffn", 0..=1 << 20)?;
        let ties_all = self.switch("tied-embeddings-all")?;
        Ok(Architecture {
            words: self.vocabulary_sizes()?,
            width,
            depths: [self.number("enc-depth", 1..=1000)?, self.number("dec-depth", 1..=1000)?],
            heads,
            inner_widths: [inner, if decoder_inner == 0 { inner } else { decoder_inner }],
            activation: self.choice("transformer-ffn-activation", &ACTIVATIONS)?,
            before_block: self.steps("transformer-preprocess", "dn")?,
            after_block: self.steps("transformer-postprocess", "dan")?,
            after_embedding: self.steps("transformer-postprocess-emb", "dn")?,
            on_top: self.steps("transformer-postprocess-top", "dn")?,
            ties_source: ties_all || self.switch("tied-embeddings-src")?,
            ties_output: ties_all || self.switch("tied-embeddings")?,
            has_output_bias: !self.switch("output-omit-bias")?,
            frequencies: self.choice("transformer-positions", &FREQUENCIES)?,
            has_start_vector: self.switch("transformer-start-vector")?,
        })
    }

    fn steps(&self, name: &str, allowed: &str) -> Result<String, Error> {
        let letters = self.text(name)?.to_lowercase();
        let given = excerpt(&letters);
        let fault = format!("{given:?} is not supported; use the letters of {allowed:?}, each at most once");
        if are_steps(&letters, allowed) { Ok(letters) } else { Err(self.fault(name, fault)) }
    }

    /// The given options that ask for another architecture than the one `found`: each one's name, and the value found.
    pub(crate) fn contradictions(&self, found: &Architecture) -> Vec<(&'static str, String)> {
        let own = Self::parse(TRAINER, &found.to_yaml(), "").expect("its own YAML can be read");
        let contradiction = |name: &'static str| {
            let mut changed = own.clone();
            changed.given.insert(name.to_owned(), self.given.get(name)?.clone());
            let is_same = changed.architecture().is_ok_and(|changed| changed == *found);
            (!is_same).then(|| (name, own.list(name).join(" ")))
        };
        let names = MODEL.1.iter().map(|key| key.name);
        names.filter(|&name| name != "dim-vocabs").filter_map(contradiction).collect()
    }

    /// For [`Observer::check_architecture`](crate::Observer::check_architecture): only options that were given count.
    pub fn check_architecture(
        &self,
        file: &Path,
        found: &Architecture,
        note: impl Fn(String),
    ) -> Result<(), Error> {
        let mut contradictions = self.contradictions(found);
        // A preset or a config also serves other runs, but a flag was meant for this one.
        let is_pretrained = self.path("pretrained-model")?.is_some();
        contradictions.sort_by_key(|(name, _)| is_pretrained && !self.is_flag(name));
        for (name, value) in contradictions {
            let fact = format!("{} supplies the architecture, so {name} is {value:?}", file.display());
            if !is_pretrained {
                return Err(Defect::Changed(crate::Change::Option { name, value }).at(file));
            } else if self.is_flag(name) {
                return Err(self.fault(name, fact + "; leave the flag out"));
            }
            note(fact);
        }
        Ok(())
    }
}

impl Architecture {
    /// The YAML that a model's file holds.
    pub(crate) fn to_yaml(&self) -> String {
        let one = |name, value: &dyn ToString| yaml::line(name, &[value.to_string()], false);
        let activation =
            ACTIVATIONS.iter().find(|(_, known)| *known == self.activation).map_or("", |(name, _)| name);
        let [inner, decoder_inner] = self.inner_widths;
        [
            one("type", &"transformer"),
            yaml::line("dim-vocabs", &self.words.map(|words| words.to_string()), true),
            one("dim-emb", &self.width),
            one("enc-depth", &self.depths[0]),
            one("dec-depth", &self.depths[1]),
            one("transformer-heads", &self.heads),
            one("transformer-dim-ffn", &inner),
            one("transformer-decoder-dim-ffn", &if decoder_inner == inner { 0 } else { decoder_inner }),
            one("transformer-ffn-activation", &activation),
            one("transformer-preprocess", &self.before_block),
            one("transformer-postprocess", &self.after_block),
            one("transformer-postprocess-emb", &self.after_embedding),
            one("transformer-postprocess-top", &self.on_top),
            one("tied-embeddings", &(self.ties_output && !self.ties_source)),
            one("tied-embeddings-src", &(self.ties_source && !self.ties_output)),
            one("tied-embeddings-all", &(self.ties_source && self.ties_output)),
            one("output-omit-bias", &!self.has_output_bias),
            self.yaml_beyond_marian(),
            // Converters of Marian's models read these too.
            one("transformer-ffn-depth", &2),
            one("transformer-decoder-autoreg", &"self-attention"),
            one("transformer-no-projection", &false),
            one("transformer-guided-alignment-layer", &"last"),
        ]
        .concat()
    }

    /// The lines that Marian does not know. There are none for a model that it computes.
    pub(crate) fn yaml_beyond_marian(&self) -> String {
        let lines = [
            (self.frequencies == Frequencies::Transformers, "transformer-positions: transformers\n"),
            (self.has_start_vector, "transformer-start-vector: true\n"),
        ];
        lines.into_iter().filter_map(|(is_needed, line)| is_needed.then_some(line)).collect()
    }
}
