//! The source's and the target's vocabulary together, as the options name them.

use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::Error;
use crate::options::Options;
use crate::opus::{Punctuation, SEGMENTERS, segmenters_in};
use crate::text::squeeze_spaces;
use crate::vocab::{Coverage, MOST_IDS, Vocabulary};

/// Both sides' vocabularies.
pub struct Vocabularies {
    /// The source's, then the target's.
    pub sides: [Vocabulary; 2],
    /// Their files.
    pub paths: [PathBuf; 2],
    /// What the source's OPUS-MT folder does to text before cutting it.
    pub punctuation: Option<Punctuation>,
    segmenters: [Option<PathBuf>; 2],
    /// What `dim-vocabs` says, where 0 is nothing.
    stated_sizes: [usize; 2],
    /// The largest share of a text that may be unknown.
    most_unknown: f64,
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

/// A list that has one value for both sides, or one for each.
fn both_sides<T: Clone>(values: &[T]) -> Option<[T; 2]> {
    (1..=2).contains(&values.len()).then(|| [values[0].clone(), values[values.len() - 1].clone()])
}

fn is_word_list(path: &Path) -> bool {
    path.extension()
        .is_none_or(|extension| !["spm", "model"].iter().any(|spm| extension.eq_ignore_ascii_case(spm)))
}

impl Vocabularies {
    /// The files that `--vocabs` names, if it is given.
    pub fn named_in(options: &Options) -> Result<Option<[PathBuf; 2]>, Error> {
        match &options.paths("vocabs")[..] {
            [] => Ok(None),
            paths => both_sides(paths)
                .map(Some)
                .ok_or_else(|| options.fault("vocabs", "give two files: the source's and the target's")),
        }
    }

    /// The sizes that `--dim-vocabs` states.
    pub fn stated_sizes(options: &Options) -> Result<[usize; 2], Error> {
        Ok(both_sides(&options.numbers("dim-vocabs", 0..=MOST_IDS as usize)?).unwrap_or_default())
    }

    /// Opens them, with the segmenters that the options name or that lie beside a `.yml`.
    pub fn open(paths: [PathBuf; 2], options: &Options) -> Result<Self, Error> {
        let segmenters = match &options.paths("segmenters")[..] {
            [none] if none == Path::new("none") => [None, None],
            [] => [0, 1].map(|side| {
                let beside = segmenters_in(folder_of(&paths[side])).filter(|_| is_word_list(&paths[side]));
                beside.map(|paths| paths[side].clone())
            }),
            named => both_sides(named)
                .ok_or_else(|| options.fault("segmenters", "give two .spm files, or none"))?
                .map(Some),
        };
        let stated_sizes = Self::stated_sizes(options)?;
        let open = |side: usize| {
            let mut vocabulary = Vocabulary::open(&paths[side], segmenters[side].as_deref())?;
            match stated_sizes[side] {
                0 => {}
                size if size > vocabulary.eos().max(vocabulary.unk()) as usize => vocabulary.truncate(size),
                size => {
                    return Err(
                        options.fault("dim-vocabs", format!("{size} would cut off </s> or <unk>; raise it"))
                    );
                }
            }
            Ok(vocabulary)
        };
        let (source, target) = rayon::join(|| open(0), || open(1));
        let sides = [source?, target?];
        let cutter = segmenters[0].as_ref().unwrap_or(&paths[0]);
        let punctuation =
            if cutter.ends_with(SEGMENTERS[0]) { Punctuation::of_folder(folder_of(cutter))? } else { None };
        let most_unknown = options.number("max-unknown", 0.0..=1.0)?;
        Ok(Self { sides, paths, punctuation, segmenters, stated_sizes, most_unknown })
    }

    /// All the files that were read for them.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let script = self.punctuation.iter().map(|punctuation| &punctuation.path);
        self.paths.iter().chain(self.segmenters.iter().flatten()).chain(script).cloned()
    }

    /// Their sizes.
    pub fn sizes(&self) -> [usize; 2] {
        self.sides.each_ref().map(Vocabulary::size)
    }

    /// Their fingerprints.
    pub fn fingerprints(&self) -> [u64; 2] {
        self.sides.each_ref().map(Vocabulary::fingerprint)
    }

    /// A hash of what is done to a source before it is cut, if anything is.
    pub fn punctuation_fingerprint(&self) -> Option<u64> {
        self.punctuation.as_ref().map(Punctuation::fingerprint)
    }

    /// The first of their files that a model with the fingerprints `known` was not trained with. A `.yml` is the
    /// same whether the text was cut beforehand, or by the segmenters beside it.
    pub fn first_foreign(&self, known: [u64; 2]) -> Option<&Path> {
        let is_known = |side: usize| {
            let vocabulary = &self.sides[side];
            let with_segmenter = || {
                let segmenters = segmenters_in(folder_of(&self.paths[side]))
                    .filter(|_| self.segmenters[side].is_none())?;
                let mut segmented = Vocabulary::open(&self.paths[side], Some(&segmenters[side])).ok()?;
                segmented.truncate(vocabulary.size());
                Some(segmented.fingerprint())
            };
            known[side] == vocabulary.fingerprint()
                || known[side] == vocabulary.fingerprint_without_segmenter()
                || Some(known[side]) == with_segmenter()
        };
        (0..2).find(|&side| !is_known(side)).map(|side| &*self.paths[side])
    }

    /// Refuses the text in `file` if the vocabulary of its `side` knows too little of it, or has cut it before.
    pub fn check_coverage(&self, side: usize, coverage: Coverage, file: &Path) -> Result<(), Error> {
        if coverage.cut_share() > 0.5 {
            let fault = format!(
                "it is cut into pieces already, and {} would cut it again; give the plain text, or with a .yml \
                 vocabulary add --segmenters none",
                self.segmenters[side].as_ref().unwrap_or(&self.paths[side]).display()
            );
            return Err(Error::file(file, fault));
        }
        if coverage.unknown_share() <= self.most_unknown {
            return Ok(());
        }
        let fault = format!(
            "{:.0}% of its {} text is not in the vocabulary {}, and would be read as <unk>; check its language, that \
             it is cut as the vocabulary's text was, and the order of --vocabs, or raise --max-unknown",
            100.0 * coverage.unknown_share(),
            ["source", "target"][side],
            self.paths[side].display()
        );
        Err(Error::file(file, fault))
    }

    /// Refuses them unless they have the `words` of `model`. Marian pads a model to `dim-vocabs`, so if that is
    /// stated, a smaller `.yml` will do.
    pub fn check_sizes(&self, words: [usize; 2], model: &Path) -> Result<(), Error> {
        for (side, (vocabulary, path)) in self.sides.iter().zip(&self.paths).enumerate() {
            let (size, wanted) = (vocabulary.size(), words[side]);
            if size == wanted || (is_word_list(path) && size < wanted && self.stated_sizes[side] == wanted) {
                continue;
            }
            let cure = if path.ends_with(SEGMENTERS[side]) {
                "an OPUS-MT model takes its ids from the .yml in its folder, so leave --vocabs out".to_owned()
            } else if is_word_list(path) {
                format!(
                    "give the vocabulary that it was trained with, and --dim-vocabs {} {} if it was trained with that",
                    words[0], words[1]
                )
            } else {
                "give the vocabulary that it was trained with".to_owned()
            };
            return Err(Error::file(
                path,
                format!("this vocabulary has {size} words, but {} has {wanted}; {cure}", model.display()),
            ));
        }
        Ok(())
    }

    /// A sentence, cut to `longest` tokens. One of only white space is empty.
    pub fn encode(&self, side: usize, text: &str, longest: usize) -> Sentence {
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
