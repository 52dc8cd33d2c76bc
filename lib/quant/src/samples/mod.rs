//! Samples in tensor files: a tensor for each input under its name, with the samples along the first axis.
//!
//! All samples of a file have one shape, so a folder of files gives shapes that vary.

mod selection;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use muster_formats::spelling;
use muster_tensor::{Array, Dtype, TensorFile};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::selection::Division;
use crate::metrics::floats_of;
use crate::{Error, Result};

/// The most samples in one run.
pub const LARGEST_BATCH: usize = 1 << 16;
const LABEL: &str = "label";
const EXTENSIONS: [&str; 3] = ["safetensors", "npy", "npz"];

/// What a model takes.
pub(crate) struct Input {
    pub name: String,
    pub dtype: Dtype,
    /// `None` along an axis of any length.
    pub shape: Vec<Option<usize>>,
}

/// A tensor file, or those of a folder in the order of their names.
pub struct Files(Vec<(PathBuf, TensorFile)>);

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

impl Files {
    /// Maps the files. In a folder, hidden files and those of other kinds are passed over.
    pub fn open(path: &Path) -> Result<Self> {
        let mut paths = vec![path.to_owned()];
        if path.is_dir() {
            let entries = path
                .read_dir()
                .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
                .map_err(Error::reading(path))?;
            let shown =
                entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
            paths = shown.map(|entry| entry.path()).filter(|path| has_extension(path, &EXTENSIONS)).collect();
            paths.sort();
        }
        if paths.is_empty() {
            return Err(Error::file(
                path,
                "this folder has no .safetensors, .npy or .npz file; check the path",
            ));
        }
        let open = |path: PathBuf| match TensorFile::open(&path).map_err(|error| Error::file(&path, error))? {
            file if file.holds_binary() => Ok((path, file)),
            _ => Err(Error::file(
                &path,
                "this is no safetensors, .npy or .npz file; `tensor-cat` converts text",
            )),
        };
        paths.into_iter().map(open).collect::<Result<_>>().map(Self)
    }

    /// Their paths.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| &**path)
    }

    /// Their tensors.
    pub fn read(&self) -> Result<Vec<Part<'_>>> {
        self.0
            .iter()
            .map(|(path, file)| {
                Ok(Part { path, arrays: file.arrays().map_err(|error| Error::file(path, error))? })
            })
            .collect()
    }
}

/// One file's tensors.
pub struct Part<'a> {
    pub(crate) path: &'a Path,
    pub(crate) arrays: Vec<Array<'a>>,
}

impl<'a> Part<'a> {
    pub(crate) fn find(&self, name: &str) -> Option<&Array<'a>> {
        self.arrays.iter().find(|array| array.name == name)
    }

    pub(crate) fn labels(&self) -> Option<&Array<'a>> {
        let spelt_otherwise =
            |array: &&Array<'_>| [LABEL, "labels"].iter().any(|name| array.name.eq_ignore_ascii_case(name));
        self.find(LABEL).or_else(|| self.arrays.iter().find(spelt_otherwise))
    }

    /// How many samples it has, by which all its tensors must start.
    fn count(&self) -> Result<usize> {
        let length = |array: &Array<'_>| array.shape.first().copied();
        let Some(first) = self.arrays.first() else { return Ok(0) };
        match self.arrays.iter().find(|array| length(array).is_none() || length(array) != length(first)) {
            None => Ok(first.shape[0]),
            Some(odd) => Err(Error::file(
                self.path,
                format!(
                    "{:?} is {} and {:?} is {}; give every tensor the same samples along its first axis",
                    first.name,
                    first.description(),
                    odd.name,
                    odd.description()
                ),
            )),
        }
    }

    /// The tensor for `input`, and whether the model takes its samples without their axis.
    fn serve(&self, input: &Input, is_only_input: bool) -> Result<(&Array<'a>, bool)> {
        let nameless = self.arrays.first().filter(|_| is_only_input && has_extension(self.path, &["npy"]));
        let array = self.find(&input.name).or(nameless).ok_or_else(|| {
            let names = || self.arrays.iter().map(|array| &*array.name);
            let cure = match spelling::nearest(&input.name, names()) {
                Some(near) => format!("rename {near:?}"),
                None => format!("it has {:?}, so rename or add one", Vec::from_iter(names().take(20))),
            };
            Error::file(
                self.path,
                format!("there is no tensor for the model's input {:?}; {cure}", input.name),
            )
        })?;
        let fits = |wanted: &[Option<usize>]| {
            let lengths = wanted.iter().zip(&array.shape[1..]);
            wanted.len() == array.shape.len() - 1
                && lengths.into_iter().all(|(wanted, &found)| wanted.is_none_or(|wanted| wanted == found))
        };
        // The runtime shows a scalar and an input of unknown rank alike.
        let is_of_any_rank = input.shape.is_empty() && array.shape.len() > 1;
        match input.shape.get(1..) {
            Some(inner) if fits(inner) => Ok((array, false)),
            _ if is_of_any_rank => Ok((array, false)),
            _ if fits(&input.shape) && input.shape.first().is_none_or(Option::is_some) => Ok((array, true)),
            _ => {
                let lengths = input
                    .shape
                    .iter()
                    .map(|length| length.map_or_else(|| "any".to_owned(), |length| length.to_string()));
                Err(Error::file(
                    self.path,
                    format!(
                        "{:?} has the shape {:?}, but the model takes [{}]; save it so, with the samples along the first axis",
                        array.name,
                        array.shape,
                        Vec::from_iter(lengths).join(", ")
                    ),
                ))
            }
        }
    }
}

/// The samples of `array` at these places.
pub(crate) fn rows_of<'a>(array: &'a Array<'_>, rows: &[usize]) -> Array<'a> {
    let size = array.bytes.len() / array.shape[0].max(1);
    let bytes = match rows {
        [first, ..] if rows.iter().copied().eq(*first..first + rows.len()) => {
            Cow::Borrowed(&array.bytes[first * size..][..rows.len() * size])
        }
        _ => rows.iter().flat_map(|row| &array.bytes[row * size..][..size]).copied().collect(),
    };
    Array {
        name: array.name.clone(),
        dtype: array.dtype,
        shape: [&[rows.len()], &array.shape[1..]].concat(),
        bytes,
    }
}

/// Some or all of the samples of some files.
#[derive(Clone)]
pub struct Samples<'a> {
    parts: &'a [Part<'a>],
    /// For each part, the samples that count.
    rows: Vec<Vec<usize>>,
}

/// The inputs of one run.
pub(crate) struct Batch<'a> {
    /// In the model's order, and of its types.
    pub arrays: Vec<Array<'a>>,
    /// The file that it is from.
    pub origin: &'a Path,
    pub rows: &'a [usize],
    /// A model with a fixed batch size gets some of the rows again, to fill it.
    pub fed: usize,
}

impl<'a> Samples<'a> {
    /// All samples, of which there must be one.
    pub fn new(parts: &'a [Part<'a>]) -> Result<Self> {
        let rows = parts.iter().map(|part| Ok((0..part.count()?).collect())).collect::<Result<_>>()?;
        let samples = Self { parts, rows };
        if let Some(odd) = parts.iter().find(|part| part.labels().is_some() != samples.has_labels()) {
            return Err(Error::file(
                odd.path,
                format!("only some files of its folder have {LABEL:?}; give it to all or none"),
            ));
        }
        if samples.count() == 0 {
            Err(Error::file(parts[0].path, "it holds no sample; add some"))
        } else {
            Ok(samples)
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.rows.iter().map(Vec::len).sum()
    }

    /// Whether they have labels.
    pub fn has_labels(&self) -> bool {
        self.parts[0].labels().is_some()
    }

    /// The labels of each file, whole.
    pub(crate) fn all_labels(&self) -> Vec<&'a Array<'a>> {
        self.parts.iter().filter_map(Part::labels).collect()
    }

    /// Each file that has some of them, with their rows.
    pub(crate) fn by_file(&self) -> impl Iterator<Item = (&'a Part<'a>, &[usize])> {
        self.parts.iter().zip(self.rows.iter().map(Vec::as_slice)).filter(|(_, rows)| !rows.is_empty())
    }

    /// Each of them `times` in a row.
    pub(crate) fn repeated(&self, times: usize) -> Self {
        let repeat =
            |rows: &Vec<usize>| rows.iter().flat_map(|&row| std::iter::repeat_n(row, times)).collect();
        Self { parts: self.parts, rows: self.rows.iter().map(repeat).collect() }
    }

    /// A hash of their names, types, shapes and values.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = 0;
        for (part, rows) in self.parts.iter().zip(&self.rows) {
            for array in &part.arrays {
                hash = xxh3_64_with_seed(format!("{} {}", array.name, array.description()).as_bytes(), hash);
                hash = rows
                    .iter()
                    .fold(hash, |hash, &row| xxh3_64_with_seed(&rows_of(array, &[row]).bytes, hash));
            }
        }
        hash
    }

    /// Batches of up to `size` samples, or as many as the model fixes. All files are checked first.
    pub(crate) fn batches<'s>(
        &'s self,
        inputs: &[Input],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Batch<'s>>> + use<'s, 'a>> {
        let mut plans = Vec::new();
        for (place, part) in self.parts.iter().enumerate() {
            let serve =
                |input: &Input| Ok((part.serve(input, inputs.len() == 1)?, input.name.clone(), input.dtype));
            let served: Vec<_> = inputs.iter().map(serve).collect::<Result<_>>()?;
            let fixes = |(input, ((_, is_bare), ..)): (&Input, &((_, bool), _, _))| {
                if *is_bare { Some(1) } else { *input.shape.first()? }
            };
            let fixed = inputs.iter().zip(&served).filter_map(fixes).min().map(|fixed| fixed.max(1));
            if let Some(fixed) = fixed.filter(|&fixed| fixed > LARGEST_BATCH) {
                return Err(Error::Settings(format!(
                    "the model takes batches of {fixed}, and the most is {LARGEST_BATCH}; export it with a smaller batch"
                )));
            }
            plans.push((place, fixed, served));
        }
        Ok(plans.into_iter().flat_map(move |(part, fixed, served)| {
            let origin = self.parts[part].path;
            self.rows[part].chunks(fixed.unwrap_or(size)).map(move |rows| {
                let filled: Vec<usize> =
                    rows.iter().copied().cycle().take(fixed.unwrap_or(rows.len())).collect();
                let mut arrays = Vec::new();
                for &((array, is_bare), ref name, dtype) in &served {
                    let mut array = converted(rows_of(array, &filled), dtype)
                        .map_err(|problem| Error::file(origin, problem))?;
                    array.shape.drain(..usize::from(is_bare));
                    arrays.push(Array { name: name.clone(), ..array });
                }
                Ok(Batch { arrays, origin, rows, fed: filled.len() })
            })
        }))
    }
}

fn converted(array: Array<'_>, dtype: Dtype) -> std::result::Result<Array<'_>, String> {
    let array = match array.dtype == dtype {
        true => array,
        false => (array
            .numbers()
            .and_then(|numbers| Array::from_numbers(&array.name, dtype, array.shape.clone(), numbers)))
        .map_err(|_| {
            format!(
                "{:?} has values that do not fit the model's type {dtype}; save it in that type",
                array.name
            )
        })?,
    };
    if floats_of(&array).is_some_and(|values| values.iter().fold(false, |any, value| any | value.is_nan())) {
        return Err(format!("{:?} holds NaN; remove or mend those samples", array.name));
    }
    Ok(array)
}
