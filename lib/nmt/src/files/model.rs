//! A model's file: Marian's tensors and a description, in safetensors or in Marian's own `.npz`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_formats::text;
use muster_tensor::{Array, Dtype, Format, Tensor};

use super::marian::Description;
use super::positions::frequencies_of;
use super::{native, transformers};
use crate::kernels::Buffer;
use crate::model::{Architecture, SIDES, Transformer};
use crate::{Defect, Error, Vocabularies};

/// The tensor of an `.npz`, or the note of a safetensors file, that holds the description.
const DESCRIPTION: &str = "special:model.yml";
/// Older Marian stored an untied output layer as \[width, words\], under this name.
const OLD_OUTPUT: &str = "decoder_ff_logit_out_W";

/// The table of position vectors that CTranslate2's converter takes.
pub const POSITIONS: &str = "Wpos";

/// A trained model, of Muster, of Marian or of transformers.
pub struct Model {
    pub(crate) path: PathBuf,
    pub(crate) plan: Arc<Transformer>,
    pub(crate) values: Buffer,
    pub(crate) description: Description,
}

impl Model {
    /// Reads a `.safetensors`, an `.npz`, or the weights in a folder of transformers. One that does not describe
    /// itself is taken to have this `architecture`.
    pub fn open(path: &Path, architecture: Option<&Architecture>) -> Result<Self, Error> {
        if transformers::is_weights(path) {
            let (architecture, values) = transformers::read(path)?;
            let plan = Transformer::new(architecture.clone());
            return Ok(Self {
                path: path.to_owned(),
                plan,
                values,
                description: Description::of(architecture),
            });
        }
        let file = native::open(path)?;
        let (mut arrays, notes) = native::contents(path, &file)?;
        let stored = arrays.remove(DESCRIPTION).map(|array| text::decode(&array.bytes).replace('\0', ""));
        let mut description = match stored.as_ref().or(notes.get(DESCRIPTION)) {
            Some(yaml) => Description::parse(yaml, path)?,
            None => Description::of(architecture.cloned().ok_or(Error::NoArchitecture)?),
        };
        let shape = &mut description.architecture;
        for (side, name) in SIDES.iter().enumerate() {
            let table = arrays.get("Wemb").or_else(|| arrays.get(&format!("{name}_Wemb")));
            let words = table.and_then(|table| table.shape.first()?.checked_sub(shape.extra_rows(side)));
            shape.words[side] =
                words.filter(|&words| words > 0).ok_or_else(|| Defect::NoEmbeddings.at(path))?;
        }
        if let Some(old) = arrays.remove(OLD_OUTPUT) {
            let name = format!("{OLD_OUTPUT}t");
            let shape = old.shape.iter().rev().copied().collect();
            let bytes = 0..old.bytes.len();
            let turned = Tensor { name: name.clone(), dtype: old.dtype, shape, column_major: true, bytes };
            arrays.insert(name, Array::within(&old.bytes, turned).into_owned());
        }
        shape.check()?;
        if let Some(table) = arrays.remove(POSITIONS)
            && frequencies_of(&table, shape.width, path)? != shape.frequencies
        {
            return Err(Defect::OwnPositions(table.name).at(path));
        }
        let plan = Transformer::new(description.architecture.clone());
        let values = native::take_buffer(path, &plan.layout, "", &mut arrays)?;
        match arrays.into_keys().find(|name| !name.starts_with("special:")) {
            Some(unknown) => Err(Defect::UnknownTensor(unknown).at(path)),
            None => Ok(Self { path: path.to_owned(), plan, values, description }),
        }
    }

    /// Its shape.
    pub fn architecture(&self) -> &Architecture {
        &self.plan.architecture
    }

    /// The first file of `vocabularies` that it is known not to have been trained with.
    pub(crate) fn first_foreign<'a>(&self, vocabularies: &'a Vocabularies) -> Option<&'a Path> {
        vocabularies.first_foreign(self.description.vocabularies?)
    }

    /// Refuses `vocabularies` that it was not trained with.
    pub(crate) fn check_vocabularies(&self, vocabularies: &Vocabularies) -> Result<(), Error> {
        vocabularies.check_sizes(self.architecture().words, &self.path)?;
        match self.first_foreign(vocabularies) {
            Some(foreign) => Err(Defect::OtherVocabulary { vocabulary: foreign.into() }.at(&self.path)),
            None => Ok(()),
        }
    }

    /// The format that the extension of `path` names.
    pub(crate) fn format_of(path: &Path) -> Result<Format, Error> {
        match Format::of(path) {
            Ok(format @ (Format::Safetensors | Format::Npz)) => Ok(format),
            _ => Err(Defect::Extension.at(path)),
        }
    }

    /// Writes `values` whole or not at all. The caller holds the model's lock.
    pub(crate) fn write(path: &Path, plan: &Transformer, values: &[f32], yaml: String) -> Result<(), Error> {
        Self::write_arrays(path, native::arrays_of(&plan.layout, "", values).collect(), yaml)
    }

    pub(crate) fn write_arrays(path: &Path, mut arrays: Vec<Array<'_>>, yaml: String) -> Result<(), Error> {
        let format = Self::format_of(path)?;
        if format == Format::Npz {
            // With exactly one NUL, as CTranslate2's converter demands.
            let bytes = [yaml.as_bytes(), &[0]].concat();
            let shape = vec![bytes.len()];
            arrays.push(Array { name: DESCRIPTION.into(), dtype: Dtype::I8, shape, bytes: bytes.into() });
        }
        native::write(path, format, &arrays, [(DESCRIPTION.to_owned(), yaml)].into())
    }
}
