//! What a model is calibrated and scored on.

mod batch;
mod file;
mod pictures;
mod preprocessing;
mod reading;
mod selection;
mod sentences;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_tensor::Array;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::batch::{Batch, Input, LARGEST_BATCH};
use self::batch::{Batches, batches};
pub use self::file::{Part, SampleFile};
pub use self::reading::Reading;
pub use self::selection::Division;
pub use self::sentences::{MASK, TOKENS};
use crate::arrays::rows_of;
use crate::{Error, Problem, Result};

const EXTENSIONS: [&str; 3] = ["safetensors", "npy", "npz"];

/// A tensor for each input of a model, under its name, with the samples along the first axis; and perhaps `label`.
/// A copy or a selection shares the values.
#[derive(Clone)]
pub struct Samples {
    /// The file or the folder.
    pub(crate) path: PathBuf,
    pub(crate) parts: Vec<Part>,
}

impl Samples {
    /// Maps a safetensors, `.npy` or `.npz` file, or those of a folder that are not hidden, in the order of their names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::of_files(path, vec![SampleFile::open(path)?]);
        }
        let entries = path.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut entries = entries.map_err(Error::in_file(path))?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let paths = entries.iter().map(|entry| entry.path());
        let paths = BTreeSet::from_iter(paths.filter(|path| file::has_extension(path, &EXTENSIONS)));
        Self::of_files(path, paths.iter().map(|path| SampleFile::open(path)).collect::<Result<_>>()?)
    }

    /// Takes arrays in memory.
    ///
    /// ```
    /// use muster_quant::{Samples, float_array};
    /// let pixels = float_array("pixels", &[3, 2], &[0.1, 0.9, 0.8, 0.3, 0.5, 0.4]);
    /// let samples = Samples::from_arrays(vec![pixels, float_array("label", &[3], &[1.0, 0.0, 0.0])])?;
    /// assert_eq!(samples.count(), 3);
    /// # Ok::<(), muster_quant::Error>(())
    /// ```
    pub fn from_arrays(arrays: Vec<Array<'static>>) -> Result<Self> {
        let path = Path::new("arrays");
        for Array { name, dtype, shape, bytes } in &arrays {
            let values = 8 * bytes.len() / dtype.bitsize();
            let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &length| bits.checked_mul(length));
            if bits != Some(8 * bytes.len()) {
                let unfit = muster_tensor::Error::Shape { name: name.clone(), shape: shape.clone(), values };
                return Err(Problem::Tensors(unfit).at(path));
            }
        }
        Self::of_files(path, vec![SampleFile::in_memory(path, "arrays", arrays)])
    }

    fn of_files(path: &Path, files: Vec<SampleFile>) -> Result<Self> {
        let has_labels = files.first().ok_or_else(|| Problem::NoTensorFile.at(path))?.labels().is_some();
        if let Some(odd) = files.iter().find(|file| file.labels().is_some() != has_labels) {
            return Err(Problem::SomeLabelled.at(&odd.path));
        }
        let whole = |file: SampleFile| Ok(Part { rows: (0..file.count()?).collect(), file: Arc::new(file) });
        let parts = files.into_iter().map(whole).collect::<Result<_>>()?;
        Self { path: path.to_owned(), parts }.or(Problem::NoSample)
    }

    /// These samples, of which there must be one.
    fn or(self, problem: Problem) -> Result<Self> {
        if self.count() > 0 { Ok(self) } else { Err(problem.at(&self.path)) }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.parts.iter().map(|part| part.rows.len()).sum()
    }

    /// The files that they are read from.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(|part| &*part.file.path)
    }

    /// For each of those, the safetensors file of the same stem in `folder`, where its samples or outputs are saved.
    pub fn paths_in(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.parts.iter().map(move |part| part.file.path_in(folder))
    }

    /// Refuses two files that would be saved under one name.
    pub(crate) fn check_stems(&self) -> Result<()> {
        let mut stems = HashSet::new();
        let twin = self.parts.iter().find(|part| !part.rows.is_empty() && !stems.insert(&part.file.stem));
        twin.map_or(Ok(()), |twin| Err(Problem::SameStem.at(&twin.file.path)))
    }

    /// Writes just these samples to `folder`.
    pub fn save_in(&self, folder: &Path) -> Result<()> {
        self.check_stems()?;
        self.parts.iter().filter(|part| !part.rows.is_empty()).try_for_each(|Part { file, rows }| {
            file.save_in(folder, &Vec::from_iter(file.arrays().iter().map(|array| rows_of(array, rows))))
        })
    }

    /// A hash of their names, types, shapes and values. Stores keep results under it.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = 0;
        for Part { file, rows } in &self.parts {
            for array in file.arrays() {
                hash = xxh3_64_with_seed(format!("{} {}", array.name, array.description()).as_bytes(), hash);
                rows.iter().for_each(|&row| hash = xxh3_64_with_seed(&rows_of(array, &[row]).bytes, hash));
            }
        }
        hash
    }

    /// The batches of each part. Names and shapes are checked first, in all files.
    pub(crate) fn batches(&self, inputs: &[Input], size: usize) -> Result<Vec<Batches<'_>>> {
        self.parts.iter().map(|part| batches(part, inputs, size)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float_array;

    #[test]
    fn arrays_must_fill_their_shapes_and_hold_the_same_samples() {
        let problem = |arrays| match Samples::from_arrays(arrays) {
            Err(Error::File { problem, .. }) => problem,
            _ => panic!("they were taken"),
        };
        let zeros = |shape: &[usize], count| float_array("x", shape, &vec![0.0; count]);
        assert!(matches!(problem(vec![zeros(&[2, 2], 3)]), Problem::Tensors(_)));
        assert!(matches!(problem(vec![zeros(&[usize::MAX, 2], 0)]), Problem::Tensors(_)));
        assert!(matches!(problem(vec![zeros(&[2], 2), zeros(&[3], 3)]), Problem::Uneven { .. }));
        assert!(matches!(problem(vec![zeros(&[], 1)]), Problem::Uneven { .. }));
        assert!(matches!(problem(vec![]), Problem::NoSample));
    }
}
