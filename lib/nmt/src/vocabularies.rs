//! The source's and the target's vocabulary together.

use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::text::squeeze_spaces;
use crate::vocab::{Coverage, Punctuation, Vocabulary};
use crate::{Defect, Error};

/// The files by which an OPUS-MT folder cuts text.
pub const SEGMENTERS: [&str; 2] = ["source.spm", "target.spm"];

/// Where both sides' vocabularies are, and how they are used. Pairs are the source's and the target's.
#[derive(Clone, Debug)]
pub struct VocabularyFiles {
    /// The vocabularies, in any form that [`Vocabulary::open`] reads.
    pub paths: [PathBuf; 2],
    /// What cuts text for vocabularies of words.
    pub segmenters: Segmenters,
    /// What a vocabulary of words is cut to, or the size of one that a trainer makes; 0 is no limit.
    pub sizes: [usize; 2],
    /// The largest share of a text's characters that may be unknown.
    pub max_unknown: f64,
}

/// The SentencePiece models that cut text for vocabularies of words.
#[derive(Clone, Debug)]
pub enum Segmenters {
    /// `source.spm` and `target.spm`, if both lie beside the vocabulary, as in OPUS-MT.
    Beside,
    /// The text is cut already.
    None,
    /// These.
    Named([PathBuf; 2]),
}

impl VocabularyFiles {
    /// These two, as they are. A joint vocabulary is named twice.
    pub fn new(paths: [impl Into<PathBuf>; 2]) -> Self {
        Self { paths: paths.map(Into::into), segmenters: Segmenters::Beside, sizes: [0; 2], max_unknown: 0.5 }
    }
}

/// Both sides' vocabularies.
pub struct Vocabularies {
    /// The source's, then the target's.
    pub sides: [Vocabulary; 2],
    /// What the source's OPUS-MT folder does to text before cutting it.
    pub(crate) punctuation: Option<Punctuation>,
    pub(crate) given: VocabularyFiles,
    segmenters: [Option<PathBuf>; 2],
}

/// One side of a pair as ids.
pub struct Sentence {
    /// They end in `</s>`.
    pub ids: Vec<u32>,
    /// Whether there were more.
    pub is_cut: bool,
    /// Of all its text.
    pub coverage: Coverage,
}

/// The source's and the target's segmenter, if `folder` has both.
pub fn segmenters_in(folder: &Path) -> Option<[PathBuf; 2]> {
    Some(SEGMENTERS.map(|name| folder.join(name))).filter(|paths| paths.iter().all(|path| path.is_file()))
}

pub fn is_word_list(path: &Path) -> bool {
    path.extension()
        .is_none_or(|extension| !["spm", "model"].iter().any(|spm| extension.eq_ignore_ascii_case(spm)))
}

impl Vocabularies {
    /// Reads them, and whatever cuts text for them.
    pub fn open(files: &VocabularyFiles) -> Result<Self, Error> {
        let paths = &files.paths;
        let segmenters = [0, 1].map(|side| match &files.segmenters {
            Segmenters::Beside if is_word_list(&paths[side]) => {
                segmenters_in(folder_of(&paths[side])).map(|beside| beside[side].clone())
            }
            Segmenters::Named(named) => Some(named[side].clone()),
            _ => None,
        });
        let open = |side: usize| {
            let mut vocabulary = Vocabulary::open(&paths[side], segmenters[side].as_deref())?;
            match files.sizes[side] {
                0 => {}
                size if size > vocabulary.eos().max(vocabulary.unk()) as usize => vocabulary.truncate(size),
                size => return Err(Error::SizeCutsSymbols(size)),
            }
            Ok(vocabulary)
        };
        let (source, target) = rayon::join(|| open(0), || open(1));
        let sides = [source?, target?];
        let cutter = segmenters[0].as_ref().unwrap_or(&paths[0]);
        let punctuation =
            if cutter.ends_with(SEGMENTERS[0]) { Punctuation::of_folder(folder_of(cutter))? } else { None };
        Ok(Self { sides, punctuation, given: files.clone(), segmenters })
    }

    /// All the files that were read for them.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let script = self.punctuation.iter().map(|punctuation| &punctuation.path);
        self.given.paths.iter().chain(self.segmenters.iter().flatten()).chain(script).cloned()
    }

    /// The SentencePiece model that cuts a side's text, if one does.
    pub(crate) fn cutter(&self, side: usize) -> Option<&Path> {
        let own = &self.given.paths[side];
        self.segmenters[side].as_deref().or((!is_word_list(own)).then_some(own))
    }

    pub(crate) fn sizes(&self) -> [usize; 2] {
        self.sides.each_ref().map(Vocabulary::size)
    }

    pub(crate) fn fingerprints(&self) -> [u64; 2] {
        self.sides.each_ref().map(Vocabulary::fingerprint)
    }

    /// A hash of what is done to a source before it is cut, if anything is.
    pub(crate) fn punctuation_fingerprint(&self) -> Option<u64> {
        self.punctuation.as_ref().map(Punctuation::fingerprint)
    }

    /// The first of their files that a model with the fingerprints `known` was not trained with. A `.yml` is the
    /// same whether the text was cut beforehand, or by the segmenters beside it.
    pub(crate) fn first_foreign(&self, known: [u64; 2]) -> Option<&Path> {
        let is_known = |side: usize| {
            let vocabulary = &self.sides[side];
            let with_segmenter = || {
                let segmenters = segmenters_in(folder_of(&self.given.paths[side]))
                    .filter(|_| self.segmenters[side].is_none())?;
                let mut segmented =
                    Vocabulary::open(&self.given.paths[side], Some(&segmenters[side])).ok()?;
                segmented.truncate(vocabulary.size());
                Some(segmented.fingerprint())
            };
            known[side] == vocabulary.fingerprint()
                || known[side] == vocabulary.fingerprint_without_segmenter()
                || Some(known[side]) == with_segmenter()
        };
        (0..2).find(|&side| !is_known(side)).map(|side| &*self.given.paths[side])
    }

    /// Refuses the text in `file` if the vocabulary of its `side` knows too little of it, or has cut it before.
    pub(crate) fn check_coverage(&self, side: usize, coverage: Coverage, file: &Path) -> Result<(), Error> {
        let vocabulary = self.given.paths[side].clone();
        if coverage.cut_share() > 0.5 {
            return Err(Defect::CutAlready(self.segmenters[side].clone().unwrap_or(vocabulary)).at(file));
        }
        match coverage.unknown_share() {
            share if share <= self.given.max_unknown => Ok(()),
            share => {
                Err(Defect::MostlyUnknown { share, side: ["source", "target"][side], vocabulary }.at(file))
            }
        }
    }

    /// Refuses them unless they have the `words` of `model`. Marian pads a model to a stated size, so with that size a
    /// smaller `.yml` will do.
    pub(crate) fn check_sizes(&self, words: [usize; 2], model: &Path) -> Result<(), Error> {
        for (side, (size, path)) in self.sizes().into_iter().zip(&self.given.paths).enumerate() {
            let is_padded = is_word_list(path) && size < words[side] && self.given.sizes[side] == words[side];
            if size != words[side] && !is_padded && !self.sides[side].pads(words[side]) {
                return Err(Defect::VocabularySize { size, model: model.to_owned(), words, side }.at(path));
            }
        }
        Ok(())
    }

    /// A sentence, cut to `longest` tokens. One of only white space is empty.
    pub(crate) fn encode(&self, side: usize, text: &str, longest: usize) -> Sentence {
        let text = if text.trim_ascii_start().is_empty() { "" } else { text };
        let mapped = match &self.punctuation {
            Some(punctuation) if side == 0 => Some(punctuation.apply(text)),
            // Padding must not change a translation.
            None if side == 0 && self.sides[0].keeps_stray_spaces() => Some(squeeze_spaces(text)),
            _ => None,
        };
        let mut ids = Vec::new();
        let coverage = self.sides[side].encode(mapped.as_deref().unwrap_or(text), &mut ids);
        let is_cut = ids.len() >= longest;
        ids.truncate(longest - 1);
        ids.push(self.sides[side].eos());
        Sentence { ids, is_cut, coverage }
    }
}
