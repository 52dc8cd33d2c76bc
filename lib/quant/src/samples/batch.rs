//! Brings a file's samples into the form that a model takes.

use std::path::Path;

use muster_formats::spelling;
use muster_tensor::{Array, Dtype};

use super::file::{Part, SampleFile, has_extension};
use crate::arrays::{floats_of, rows_of};
use crate::{Error, Problem, Result};

/// The most samples in one run.
pub const LARGEST_BATCH: usize = 1 << 16;

/// What a model takes.
#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub dtype: Dtype,
    /// `None` along an axis of any length.
    pub shape: Vec<Option<usize>>,
}

/// The inputs of one run.
pub struct Batch<'a> {
    /// In the model's order, and of its types.
    pub arrays: Vec<Array<'a>>,
    /// The file that it is from.
    pub origin: &'a Path,
    pub rows: &'a [usize],
    /// A model with a fixed batch size gets some of the rows again, to fill it.
    pub fed: usize,
}

/// An input, and the tensor that serves it.
struct Source<'a> {
    input: Input,
    array: &'a Array<'a>,
    /// Whether the model takes one sample, without the samples' axis.
    is_bare: bool,
}

impl<'a> Source<'a> {
    fn find(input: &Input, file: &'a SampleFile, is_only_input: bool) -> Result<Self, Problem> {
        let nameless = file.arrays().first().filter(|_| is_only_input && has_extension(&file.path, &["npy"]));
        let Some(array) = file.find(&input.name).or(nameless) else {
            let names = || file.arrays().iter().map(|array| &*array.name);
            let advice = match spelling::nearest(&input.name, names()) {
                Some(near) => format!("rename {near:?}"),
                None => format!("it has {:?}, so rename or add one", Vec::from_iter(names().take(20))),
            };
            return Err(Problem::NoTensor { input: input.name.clone(), advice });
        };
        let sample = &array.shape[1..];
        let fits = |wanted: &[Option<usize>]| {
            wanted.len() == sample.len()
                && wanted.iter().zip(sample).all(|(wanted, &found)| wanted.unwrap_or(found) == found)
        };
        // The runtime shows a scalar and an input of unknown rank alike.
        let is_of_any_rank = input.shape.is_empty() && !sample.is_empty();
        let is_bare = !is_of_any_rank && !input.shape.get(1..).is_some_and(fits);
        if is_bare && (!fits(&input.shape) || input.shape.first() == Some(&None)) {
            let word = |length: &Option<usize>| length.map_or("any".to_owned(), |length| length.to_string());
            let wanted = Vec::from_iter(input.shape.iter().map(word)).join(", ");
            return Err(Problem::Shape { name: array.name.clone(), shape: array.shape.clone(), wanted });
        }
        Ok(Self { input: input.clone(), array, is_bare })
    }

    fn fixed_batch(&self) -> Option<usize> {
        if self.is_bare { Some(1) } else { self.input.shape.first()?.map(|size| size.max(1)) }
    }

    fn take(&self, rows: &[usize]) -> Result<Array<'a>, Problem> {
        let dtype = self.input.dtype;
        let mut array = rows_of(self.array, rows);
        if array.dtype != dtype {
            let convert = |numbers| Array::from_numbers(&array.name, dtype, array.shape.clone(), numbers);
            let converted = array.numbers().and_then(convert);
            array = converted.map_err(|_| Problem::Type { name: array.name.clone(), dtype })?;
        }
        let has_nan = |values: &[f32]| values.iter().fold(false, |any, value| any | value.is_nan());
        if floats_of(&array).as_deref().is_some_and(has_nan) {
            return Err(Problem::NotANumber(array.name));
        }
        array.shape.drain(..usize::from(self.is_bare));
        Ok(Array { name: self.input.name.clone(), ..array })
    }
}

/// Each is converted when it is taken.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<Batch<'a>>> + 'a>;

/// Of up to `size` samples, or of as many as the model fixes.
pub fn batches<'a>(Part { file, rows }: &'a Part, inputs: &[Input], size: usize) -> Result<Batches<'a>> {
    let origin = &*file.path;
    let sources = inputs.iter().map(|input| Source::find(input, file, inputs.len() == 1));
    let sources: Vec<_> = sources.collect::<Result<_, _>>().map_err(Error::in_file(origin))?;
    let fixed = sources.iter().filter_map(Source::fixed_batch).min();
    if let Some(size) = fixed.filter(|&size| size > LARGEST_BATCH) {
        return Err(Error::LargeBatch { size, most: LARGEST_BATCH });
    }
    Ok(Box::new(rows.chunks(fixed.unwrap_or(size)).map(move |rows| {
        let filled = Vec::from_iter(rows.iter().copied().cycle().take(fixed.unwrap_or(rows.len())));
        let arrays = sources.iter().map(|source| source.take(&filled).map_err(Error::in_file(origin)));
        Ok(Batch { arrays: arrays.collect::<Result<_>>()?, origin, rows, fed: filled.len() })
    })))
}
