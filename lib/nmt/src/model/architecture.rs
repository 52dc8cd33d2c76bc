//! The shape of a model.

use crate::Error;
use crate::error::require;
use crate::kernels::{Activation, Frequencies, Heads, NO_WORD};

/// Everything that decides which tensors a model has and what it computes. Pairs are the source's and the target's.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Architecture {
    /// The sizes of the vocabularies; a trainer fills them in.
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
    /// The steps before a block, in order: `d` for dropout and `n` for layer norm.
    pub before_block: String,
    /// Those after a block, where `a` adds its input.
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
    /// Those of the position vectors.
    pub frequencies: Frequencies,
    /// Whether the decoder starts from one more row of the target's embeddings, or else from zeros.
    pub has_start_vector: bool,
}

impl Architecture {
    pub(crate) fn heads(&self) -> Heads {
        Heads { count: self.heads, width: self.width / self.heads }
    }

    /// What the decoder is fed before a target's first word.
    pub(crate) fn start_word(&self) -> u32 {
        if self.has_start_vector { self.words[1] as u32 } else { NO_WORD }
    }

    /// The rows of a side's embeddings that are no words.
    pub(crate) fn extra_rows(&self, side: usize) -> usize {
        usize::from(self.has_start_vector && (side == 1 || self.ties_source))
    }

    /// Whether Marian computes it.
    pub(crate) fn is_marians(&self) -> bool {
        self.frequencies == Frequencies::Marian && !self.has_start_vector
    }

    /// Refuses one that cannot be computed.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let splits = self.width >= 4 && self.width.is_multiple_of(2) && self.width.is_multiple_of(self.heads);
        require(splits, "width", self.width, "an even multiple of the heads, from 4 on")?;
        require(!self.depths.contains(&0), "depths", self.depths, "1 or more")?;
        require(!self.inner_widths.contains(&0), "inner_widths", self.inner_widths, "1 or more")?;
        require(are_steps(&self.after_block, "dan"), "after_block", &self.after_block, "some of d, a and n")?;
        let others = [&self.before_block, &self.after_embedding, &self.on_top];
        others.iter().try_for_each(|steps| require(are_steps(steps, "dn"), "steps", steps, "some of d and n"))
    }
}

/// Whether each of `letters` is `allowed`, and comes once.
pub fn are_steps(letters: &str, allowed: &str) -> bool {
    letters.chars().all(|letter| allowed.contains(letter) && letters.matches(letter).count() == 1)
}
