//! The source's and the target's vocabulary together, as the options name them.

use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::Error;
use crate::options::Options;
use crate::vocab::Vocabulary;

/// The files by which an OPUS-MT folder cuts text.
const SEGMENTERS: [&str; 2] = ["source.spm", "target.spm"];

/// Both sides' vocabularies.
pub struct Vocabularies {
    /// The source's, then the target's.
    pub sides: [Vocabulary; 2],
    /// Their files.
    pub paths: [PathBuf; 2],
    /// What `dim-vocabs` says, where 0 is nothing.
    stated_sizes: [usize; 2],
}

/// A list that has one value for both sides, or one for each.
fn both_sides<T: Clone>(values: &[T]) -> Option<[T; 2]> {
    (1..=2).contains(&values.len()).then(|| [values[0].clone(), values[values.len() - 1].clone()])
}

/// The one file in `folder` whose name has this ending.
pub(crate) fn only_file(folder: &Path, ending: &str) -> Option<PathBuf> {
    let paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let paths: Vec<PathBuf> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    paths.try_into().ok().map(|[only]: [PathBuf; 1]| only)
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

    /// The joint vocabulary of the OPUS-MT folder that `model` lies in, if it lies in one.
    pub fn beside(model: &Path) -> Option<[PathBuf; 2]> {
        let folder = folder_of(model);
        let only = only_file(folder, "vocab.yml")
            .filter(|_| SEGMENTERS.iter().all(|name| folder.join(name).is_file()));
        only.map(|path| [path.clone(), path])
    }

    /// The sizes that `--dim-vocabs` states.
    pub fn stated_sizes(options: &Options) -> Result<[usize; 2], Error> {
        Ok(both_sides(&options.numbers("dim-vocabs", 0..=1 << 24)?).unwrap_or_default())
    }

    /// Opens them, with the segmenters that the options name or that lie beside a `.yml`.
    pub fn open(paths: [PathBuf; 2], options: &Options) -> Result<Self, Error> {
        let segmenters = match &options.paths("segmenters")[..] {
            [none] if none == Path::new("none") => [None, None],
            [] => [0, 1].map(|side| {
                let beside = SEGMENTERS.map(|name| folder_of(&paths[side]).join(name));
                (is_word_list(&paths[side]) && beside.iter().all(|path| path.is_file()))
                    .then(|| beside[side].clone())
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
        Ok(Self { sides: [source?, target?], paths, stated_sizes })
    }

    /// Their sizes.
    pub fn sizes(&self) -> [usize; 2] {
        self.sides.each_ref().map(Vocabulary::size)
    }

    /// Their fingerprints.
    pub fn fingerprints(&self) -> [u64; 2] {
        self.sides.each_ref().map(Vocabulary::fingerprint)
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
                "an OPUS-MT model takes its ids from the .yml in its folder, so give --vocabs that file twice"
                    .to_owned()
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

    /// The ids of a sentence, with `</s>`, cut to `longest`; and whether it was cut.
    pub fn encode(&self, side: usize, text: &str, longest: usize) -> (Vec<u32>, bool) {
        let mut ids = Vec::new();
        self.sides[side].encode(text, &mut ids);
        let is_cut = ids.len() >= longest;
        ids.truncate(longest - 1);
        ids.push(self.sides[side].eos());
        (ids, is_cut)
    }
}
