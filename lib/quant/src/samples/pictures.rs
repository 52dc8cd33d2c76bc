//! Samples from a folder of pictures, whose subfolders are their classes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use muster_tensor::{Array, Dtype};
use rayon::prelude::*;

use super::file::{SampleFile, has_extension};
use super::preprocessing::Preprocessing;
use super::reading::{Classes, Reading, plain};
use crate::{Error, Model, Problem, Result, float_array};

const EXTENSIONS: [&str; 5] = ["jpg", "jpeg", "png", "bmp", "webp"];
/// Their tensor is kept in memory.
const MOST_BYTES: usize = 8 << 30;

/// Those that are not hidden, in the order of their names.
fn entries(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let all = folder
        .read_dir()
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(Error::in_file(folder))?;
    Ok(all
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect())
}

fn pictures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries(folder)?.into_iter().filter(|path| has_extension(path, &EXTENSIONS)).collect())
}

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries(folder)?.into_iter().filter(|path| path.is_dir()).collect())
}

pub fn are_in(folder: &Path) -> bool {
    let has_some = |folder: &Path| pictures_in(folder).is_ok_and(|found| !found.is_empty());
    has_some(folder) || subfolders(folder).is_ok_and(|inner| inner.iter().any(|folder| has_some(folder)))
}

/// The class of each subfolder: the one that the model has by that name, or its number, or else its place.
fn classes(subfolders: &[PathBuf], model: &Model) -> Result<Vec<f32>> {
    let known = Classes::of(model)?;
    let by_name = known.by_name();
    let names = Vec::from_iter(
        subfolders.iter().map(|folder| plain(&folder.file_name().unwrap_or_default().to_string_lossy())),
    );
    let named = names.iter().map(|name| by_name.get(name).copied()).collect::<Option<_>>();
    let numbered = || names.iter().map(|name| name.parse::<u16>().ok().map(f32::from)).collect();
    match (named.or_else(numbered), known.count()) {
        (Some(classes), _) => Ok(classes),
        (None, Some(classes)) if classes != names.len() => {
            let odd = names.iter().position(|name| !by_name.contains_key(name)).unwrap_or(0);
            Err(Problem::UnknownFolder { classes, folders: names.len() }.at(&subfolders[odd]))
        }
        _ => Ok((0..names.len()).map(|place| place as f32).collect()),
    }
}

/// Upright, as a camera's note in the file says.
fn decode(path: &Path) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

pub fn read(folder: &Path, model: &Model, reading: &Reading) -> Result<SampleFile> {
    let inputs = model.inputs();
    let (channels, is_planar, width, height) = match inputs.first().and_then(|input| input.shape()).as_deref()
    {
        _ if inputs.len() != 1 => return Err(model.fault(Problem::NoPictureInput)),
        Some(&[_, Some(channels @ (1 | 3)), height, width]) => (channels, true, width, height),
        Some(&[_, height, width, Some(channels @ (1 | 3))]) => (channels, false, width, height),
        Some(&[_, None, height, width]) => (3, true, width, height),
        _ => return Err(model.fault(Problem::NoPictureInput)),
    };
    let fixed = width.zip(height).map(|(width, height)| [width as u32, height as u32]);
    let preprocessing = Preprocessing::new(model, reading, channels, fixed)?;
    let [width, height] = preprocessing.sides.map(|side| side as usize);

    let (mut files, mut labels) = (pictures_in(folder)?, Vec::new());
    let subfolders = subfolders(folder)?;
    if files.is_empty() {
        for (inner, class) in subfolders.iter().zip(classes(&subfolders, model)?) {
            files.extend(pictures_in(inner)?);
            labels.resize(files.len(), class);
        }
    } else if subfolders.iter().any(|inner| are_in(inner)) {
        return Err(Problem::PictureWithoutClass.at(&files[0]));
    }
    let size = channels * width * height * size_of::<f32>();
    if files.len() > MOST_BYTES / size {
        return Err(Problem::TooManyPictures { count: files.len(), most: MOST_BYTES / size }.at(folder));
    }
    let mut bytes = vec![0; files.len() * size];
    let prepared = bytes.par_chunks_mut(size).zip(&files).map(|(bytes, file)| -> Result<()> {
        let picture = decode(file).map_err(|error| Problem::Picture(error.to_string()).at(file))?;
        let values = bytes.as_chunks_mut().0;
        for (place, pixel) in preprocessing.pixels(&picture).chunks(channels).enumerate() {
            for (channel, (&level, [factor, shift])) in pixel.iter().zip(&preprocessing.lines).enumerate() {
                let at =
                    if is_planar { channel * width * height + place } else { place * channels + channel };
                values[at] = (f32::from(level) * factor + shift).to_le_bytes();
            }
        }
        Ok(())
    });
    prepared.find_first(Result::is_err).unwrap_or(Ok(()))?;
    let shape = if is_planar {
        [files.len(), channels, height, width]
    } else {
        [files.len(), height, width, channels]
    };
    let mut arrays = vec![Array {
        name: inputs[0].name.clone(),
        dtype: Dtype::F32,
        shape: shape.into(),
        bytes: bytes.into(),
    }];
    arrays.extend((!labels.is_empty()).then(|| float_array("label", &[labels.len()], &labels)));
    Ok(SampleFile::in_memory(folder, "pictures", arrays))
}
