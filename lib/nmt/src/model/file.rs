//! Model files: Marian's tensors and a YAML of the architecture, in safetensors or in Marian's own `.npz`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use muster_formats::atomic::AtomicFile;
use muster_tensor::{self as tensor, Array, Dtype, Format, TensorFile};
use xxhash_rust::xxh3::Xxh3;

use super::{Architecture, Layout, Transformer};
use crate::Error;
use crate::corpus::LONGEST_SENTENCE;
use crate::kernels::Buffer;
use crate::options::{Options, TRAINER, yaml};

const VERSION: u32 = 1;
/// The tensor of an `.npz`, or the note of a safetensors file, that holds the YAML.
const DESCRIPTION: &str = "special:model.yml";
/// The note that holds the hash of a safetensors file's tensors and other notes. An `.npz` has CRCs of its own.
const CHECKSUM: &str = "muster-checksum";
/// Older Marian stored an untied output layer as \[width, words\], under this name.
const OLD_OUTPUT: &str = "decoder_ff_logit_out_W";
/// Taken for the longest target of a model that does not say. Few are trained on sentences of more tokens.
const LONGEST_TARGET_ELSEWHERE: usize = 350;

/// A model as it was read.
pub struct ModelFile {
    /// Its plan.
    pub model: Transformer,
    /// Its parameters.
    pub values: Buffer,
    /// The fingerprints of the vocabularies that it was trained with, if Muster wrote it.
    pub vocabularies: Option<[u64; 2]>,
    /// The most tokens of a target that it was trained on.
    pub longest_target: usize,
}

impl ModelFile {
    /// Reads either format. `options` give the architecture of a file that has none.
    pub fn read(path: &Path, options: &Options) -> Result<Self, Error> {
        let file = open(path)?;
        let (mut arrays, notes) = contents(path, &file)?;
        let stored =
            arrays.remove(DESCRIPTION).map(|array| String::from_utf8_lossy(&array.bytes).replace('\0', ""));
        let described = stored.as_ref().or(notes.get(DESCRIPTION));
        let described =
            described.map(|text| Options::parse(TRAINER, text, &path.display().to_string())).transpose()?;
        let options = described.as_ref().unwrap_or(options);
        if options.has("muster-format") && options.number("muster-format", 0..=VERSION).is_err() {
            return Err(Error::file(path, "a later Muster wrote this model; upgrade to read it"));
        }
        let mut architecture = Architecture::from_options(options)?;
        for (words, side) in architecture.words.iter_mut().zip(super::SIDES) {
            let table = arrays.get("Wemb").or_else(|| arrays.get(&format!("{side}_Wemb")));
            *words = table.and_then(|table| table.shape.first().copied()).filter(|&words| words > 0).ok_or_else(|| {
                Error::file(path, "it has no embeddings called Wemb, so it is no Marian Transformer; give a model of nmt-step or Marian")
            })?;
        }
        if let Some(old) = arrays.remove(OLD_OUTPUT) {
            let name = format!("{OLD_OUTPUT}t");
            let (shape, bytes) = (old.shape.iter().rev().copied().collect(), 0..old.bytes.len());
            let turned =
                tensor::Tensor { name: name.clone(), dtype: old.dtype, shape, column_major: true, bytes };
            arrays.insert(name, Array::within(&old.bytes, turned).into_owned());
        }
        let model = Transformer::new(architecture);
        let values = take_buffer(path, model.layout(), "", &mut arrays)?;
        if let Some(stranger) = arrays.keys().find(|name| !name.starts_with("special:")) {
            return Err(Error::file(
                path,
                format!(
                    "its tensor {stranger:?} belongs to a feature that Muster does not support; use Marian for this model"
                ),
            ));
        }
        let hashes = options
            .list("muster-vocabs")
            .into_iter()
            .map(|hash| u64::from_str_radix(hash.trim_start_matches('#'), 16).ok());
        let vocabularies = hashes.collect::<Option<Vec<_>>>().and_then(|hashes| hashes.try_into().ok());
        let longest_target = options.optional_number("muster-longest-target", 0..=LONGEST_SENTENCE)?;
        Ok(Self {
            model,
            values,
            vocabularies,
            longest_target: longest_target.unwrap_or(LONGEST_TARGET_ELSEWHERE),
        })
    }

    /// The format that the extension of `path` names.
    pub fn format_of(path: &Path) -> Result<Format, Error> {
        let format =
            Format::of(path).ok().filter(|format| matches!(format, Format::Safetensors | Format::Npz));
        format.ok_or_else(|| {
            Error::file(path, "the extension picks a model's format; end it in .safetensors or .npz")
        })
    }

    /// Writes `values` whole or not at all. The caller holds the model's lock.
    pub fn write(
        path: &Path,
        model: &Transformer,
        values: &[f32],
        vocabularies: [u64; 2],
        longest_target: usize,
    ) -> Result<(), Error> {
        let description = model.architecture().to_yaml()
            + &yaml::line("muster-format", &[VERSION.to_string()], false)
            + &yaml::line("muster-longest-target", &[longest_target.to_string()], false)
            + &yaml::line("muster-vocabs", &vocabularies.map(|hash| format!("#{hash:016x}")), true);
        let mut arrays: Vec<_> = arrays_of(model.layout(), "", values).collect();
        let format = Self::format_of(path)?;
        if format == Format::Npz {
            // With exactly one NUL, as CTranslate2's converter demands.
            let bytes = [description.as_bytes(), &[0]].concat();
            arrays.push(Array {
                name: DESCRIPTION.into(),
                dtype: Dtype::I8,
                shape: vec![bytes.len()],
                bytes: bytes.into(),
            });
        }
        write(path, format, &arrays, [(DESCRIPTION.to_owned(), description)].into())
    }
}

pub(crate) type Arrays<'a> = BTreeMap<String, Array<'a>>;
pub(crate) type Notes = BTreeMap<String, String>;

pub(crate) fn open(path: &Path) -> Result<TensorFile, Error> {
    let file = TensorFile::open(path).map_err(|error| Error::file(path, error))?;
    match file.holds_binary() {
        true => Ok(file),
        false => Err(Error::file(path, "this is neither a safetensors nor an .npz file; check the path")),
    }
}

/// A file's tensors and notes, which match its checksum if it has one.
pub(crate) fn contents<'a>(path: &Path, file: &'a TensorFile) -> Result<(Arrays<'a>, Notes), Error> {
    let arrays = file.arrays().map_err(|error| Error::file(path, error))?;
    let mut notes: Notes = file.notes().into_iter().flatten().collect();
    if notes.remove(CHECKSUM).is_some_and(|stored| stored != checksum(&arrays, &notes)) {
        let fault = format!(
            "it does not match its checksum; copy it again, or if you changed it on purpose remove its note {CHECKSUM:?}"
        );
        return Err(Error::file(path, fault));
    }
    Ok((arrays.into_iter().map(|array| (array.name.clone(), array)).collect(), notes))
}

fn checksum(arrays: &[Array<'_>], notes: &Notes) -> String {
    let (mut hash, mut sorted) = (Xxh3::new(), Vec::from_iter(arrays));
    sorted.sort_by_key(|array| &array.name);
    notes.values().for_each(|note| hash.update(note.as_bytes()));
    for array in sorted {
        hash.update(array.name.as_bytes());
        hash.update(&array.bytes);
    }
    format!("{:016x}", hash.digest())
}

/// Writes a file with a checksum.
pub(crate) fn write(
    path: &Path,
    format: Format,
    arrays: &[Array<'_>],
    mut notes: Notes,
) -> Result<(), Error> {
    notes.insert(CHECKSUM.to_owned(), checksum(arrays, &notes));
    write_unchecked(path, format, arrays, Some(notes.into_iter().collect()))
}

pub(crate) fn write_unchecked(
    path: &Path,
    format: Format,
    arrays: &[Array<'_>],
    notes: Option<HashMap<String, String>>,
) -> Result<(), Error> {
    let mut file = AtomicFile::create_as_sole_writer(path).map_err(Error::writing(path))?;
    match format.write(arrays, notes, &mut file) {
        Ok(()) => file.commit().map_err(Error::writing(path)),
        Err(tensor::Error::Write(error)) => Err(Error::writing(path)(error)),
        Err(unfit) => Err(Error::file(path, unfit)),
    }
}

/// The tensors of a flat buffer, with `prefix` before their names.
pub(crate) fn arrays_of<'a>(
    layout: &'a Layout,
    prefix: &'a str,
    values: &'a [f32],
) -> impl Iterator<Item = Array<'a>> {
    layout.tensors().iter().map(move |tensor| Array {
        name: format!("{prefix}{}", tensor.name),
        dtype: Dtype::F32,
        shape: tensor.shape.to_vec(),
        bytes: Cow::Borrowed(bytemuck::cast_slice(&values[tensor.range.clone()])),
    })
}

/// Moves the tensors whose names start with `prefix` out of `arrays`, into a flat buffer.
pub(crate) fn take_buffer(
    path: &Path,
    layout: &Layout,
    prefix: &str,
    arrays: &mut Arrays<'_>,
) -> Result<Buffer, Error> {
    let mut found = Vec::new();
    for tensor in layout.tensors() {
        let name = format!("{prefix}{}", tensor.name);
        match arrays.remove(&name) {
            Some(array) if array.shape == tensor.shape => found.push(array),
            other => {
                let found =
                    other.map_or("is missing".to_owned(), |array| format!("has the shape {:?}", array.shape));
                let cure = "the file is damaged, or its architecture is not the one described";
                return Err(Error::file(
                    path,
                    format!("the tensor {name:?} of shape {:?} {found}; {cure}", tensor.shape),
                ));
            }
        }
    }
    let mut values = Buffer::zeroed(layout.length());
    for (tensor, array) in layout.tensors().iter().zip(found) {
        let values = &mut values[tensor.range.clone()];
        match array.dtype {
            Dtype::F32 => bytemuck::cast_slice_mut(values).copy_from_slice(&array.bytes),
            Dtype::F16 | Dtype::BF16 | Dtype::F64 => {
                let numbers = array.numbers().map_err(|error| Error::file(path, error))?;
                values.iter_mut().zip(numbers).for_each(|(value, number)| *value = number.as_f64() as f32);
            }
            other => {
                return Err(Error::file(
                    path,
                    format!(
                        "the tensor {:?} is {other}; use the model from before it was quantised",
                        array.name
                    ),
                ));
            }
        }
        if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            return Err(Error::file(
                path,
                format!(
                    "the tensor {:?} is not finite, so its training diverged; use an earlier file",
                    array.name
                ),
            ));
        }
    }
    Ok(values)
}
