//! How a picture becomes a model's input: by transformers' `preprocessor_config.json`, timm's `config.json`, or flags.

use image::imageops::FilterType;
use image::{DynamicImage, GenericImageView};
use serde::Deserialize;

use super::reading::{Reading, load};
use crate::{Model, Problem, Result};

/// From this size on, ConvNeXt's processor squeezes a picture and cuts nothing off.
const UNCROPPED: u32 = 384;
const LONGEST_SIDE: u32 = 1 << 13;

#[derive(Clone, Copy, Deserialize)]
#[serde(
    untagged,
    expecting = "a size: a number, or an object with \"height\" and \"width\" or with \"shortest_edge\""
)]
enum Size {
    Side(u32),
    Exact { height: u32, width: u32 },
    Shorter { shortest_edge: u32 },
}

impl Size {
    /// Width and height.
    fn sides(self) -> [u32; 2] {
        match self {
            Self::Side(side) | Self::Shorter { shortest_edge: side } => [side; 2],
            Self::Exact { height, width } => [width, height],
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Processor {
    do_resize: Option<bool>,
    size: Option<Size>,
    /// Pillow's number for a filter.
    resample: Option<u8>,
    do_center_crop: Option<bool>,
    crop_size: Option<Size>,
    crop_pct: Option<f64>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f32>,
    do_normalize: Option<bool>,
    image_mean: Vec<f32>,
    image_std: Vec<f32>,
    do_flip_channel_order: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TimmConfig {
    pretrained_cfg: Option<Timm>,
}

#[derive(Deserialize)]
struct Timm {
    input_size: [u32; 3],
    interpolation: String,
    crop_pct: f64,
    mean: Vec<f32>,
    std: Vec<f32>,
}

impl From<Timm> for Processor {
    fn from(Timm { input_size: [_, height, width], interpolation, crop_pct, mean, std }: Timm) -> Self {
        Self {
            size: Some(Size::Shorter { shortest_edge: (f64::from(height.max(width)) / crop_pct) as u32 }),
            resample: Some(if interpolation == "bicubic" { 3 } else { 2 }),
            crop_size: Some(Size::Exact { height, width }),
            image_mean: mean,
            image_std: std,
            ..Self::default()
        }
    }
}

pub struct Preprocessing {
    /// The width and the height that the model sees.
    pub sides: [u32; 2],
    /// What a picture is brought to before that is cut from its middle.
    resized: Size,
    filter: FilterType,
    /// A factor and a shift for each channel.
    pub lines: Vec<[f32; 2]>,
    is_flipped: bool,
}

impl Preprocessing {
    /// For an input of so many `channels`, and perhaps of `fixed` width and height.
    pub fn new(model: &Model, reading: &Reading, channels: usize, fixed: Option<[u32; 2]>) -> Result<Self> {
        let file = reading.preprocessor.clone().or_else(|| model.companion("preprocessor_config.json"));
        let own: Processor = match file {
            Some(_) => load(file)?,
            None => load::<TimmConfig>(model.companion("config.json"))?
                .pretrained_cfg
                .map(Into::into)
                .unwrap_or_default(),
        };
        let lacks = |what| model.fault(Problem::NoPreprocessing(what));
        let side = |given: std::num::NonZeroUsize| u32::try_from(given.get()).unwrap_or(u32::MAX);
        let crop = own.crop_size.filter(|_| own.do_center_crop != Some(false));
        let size = own.size.filter(|_| own.do_resize != Some(false));
        let stated = crop.or(size).map(Size::sides);
        let sides =
            reading.size.map(|size| [side(size); 2]).or(fixed).or(stated).ok_or_else(|| lacks("size"))?;
        let shorter = |shortest_edge| Size::Shorter { shortest_edge };
        let resized = match (reading.resize, size, crop, own.crop_pct) {
            (Some(given), ..) => shorter(side(given)),
            (_, Some(_), None, Some(share)) if sides[0] < UNCROPPED => {
                shorter((f64::from(sides[0]) / share) as u32)
            }
            _ if stated != Some(sides) => Size::Exact { width: sides[0], height: sides[1] },
            (_, Some(Size::Side(side)), Some(_), _) => shorter(side),
            (_, Some(size), Some(_), _) | (_, Some(size), None, None) => size,
            _ => Size::Exact { width: sides[0], height: sides[1] },
        };
        if (0..2).any(|axis| {
            !(1..=resized.sides()[axis]).contains(&sides[axis]) || resized.sides()[axis] > LONGEST_SIDE
        }) {
            return Err(model.fault(Problem::PictureSize {
                sides,
                resized: resized.sides(),
                most: LONGEST_SIDE,
            }));
        }
        let per_channel = |given: &[f32], stated: &[f32], neutral: f32, what| match given {
            [] if own.do_normalize == Some(false) => Ok(vec![neutral; channels]),
            _ => match if given.is_empty() { stated } else { given } {
                &[one] => Ok(vec![one; channels]),
                all if all.len() == channels => Ok(all.to_vec()),
                _ => Err(lacks(what)),
            },
        };
        let means = per_channel(&reading.mean, &own.image_mean, 0.0, "mean")?;
        let spreads = per_channel(&reading.std, &own.image_std, 1.0, "std")?;
        let factor =
            if own.do_rescale == Some(false) { 1.0 } else { own.rescale_factor.unwrap_or(1.0 / 255.0) };
        let lines =
            Vec::from_iter(means.iter().zip(spreads).map(|(mean, spread)| [factor / spread, -mean / spread]));
        if !lines.as_flattened().iter().all(|number| number.is_finite()) {
            return Err(lacks("std"));
        }
        let filter = match own.resample {
            Some(0) => FilterType::Nearest,
            Some(1) => FilterType::Lanczos3,
            Some(3) => FilterType::CatmullRom,
            _ => FilterType::Triangle,
        };
        Ok(Self { sides, resized, filter, lines, is_flipped: own.do_flip_channel_order })
    }

    /// The bytes that the model's input is made of, pixel after pixel.
    pub fn pixels(&self, picture: &DynamicImage) -> Vec<u8> {
        let mut picture: DynamicImage =
            if self.lines.len() == 1 { picture.to_luma8().into() } else { picture.to_rgb8().into() };
        let middle = |picture: &DynamicImage, [width, height]: [u32; 2]| {
            picture.crop_imm((picture.width() - width) / 2, (picture.height() - height) / 2, width, height)
        };
        let [width, height] = match self.resized {
            Size::Shorter { shortest_edge } => {
                let (width, height) = picture.dimensions();
                let shorter = width.min(height).max(1);
                // Most of a long strip is cut off anyway, and might not fit in memory when enlarged.
                let kept = [width, height].map(|side| side.min(shorter.saturating_mul(16)));
                picture = middle(&picture, kept);
                kept.map(|side| (u64::from(side) * u64::from(shortest_edge) / u64::from(shorter)) as u32)
            }
            exact => exact.sides(),
        };
        let mut pixels = middle(&picture.resize_exact(width, height, self.filter), self.sides).into_bytes();
        if self.is_flipped {
            pixels.chunks_mut(self.lines.len()).for_each(<[u8]>::reverse);
        }
        pixels
    }
}
