//! The weights of a `MarianMTModel` of transformers.
//!
//! Its matrices are transposed. Its vocabularies end in `<pad>`, whose embedding starts the decoder, and which is no
//! word here.

use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;
use muster_formats::spelling::excerpt;
use muster_formats::text;
use muster_tensor::{Array, TensorFile, list_torch};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::native::{self, Arrays};
use super::positions::frequencies_of;
use crate::kernels::Buffer;
use crate::model::{SIDES, Transformer};
use crate::{Activation, Architecture, Defect, Error, Frequencies};

pub const CONFIG: &str = "config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
/// The first is preferred.
pub const WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
/// The second exists only if the target has its own.
pub const VOCABULARIES: [&str; 2] = ["vocab.json", "target_vocab.json"];
pub const ACTIVATIONS: [(&str, Activation); 4] = [
    ("relu", Activation::Relu),
    ("swish", Activation::Swish),
    ("silu", Activation::Swish),
    ("gelu", Activation::Gelu),
];
pub const SHARED: &str = "model.shared.weight";
pub const OUTPUT: &str = "lm_head.weight";
pub const OUTPUT_BIAS: &str = "final_logits_bias";

/// The name of a side's `tokens` or `positions`.
pub fn table_name(side: usize, table: &str) -> String {
    format!("model.{}.embed_{table}.weight", SIDES[side])
}

/// What transformers calls a tensor of a block.
pub fn name_in_block(marian: &str) -> Option<String> {
    let (side, rest) = marian.split_once("_l")?;
    let (layer, rest) = rest.split_once('_')?;
    let layer = layer.parse::<usize>().ok()? - 1;
    let (block, tensor) = rest.split_once('_')?;
    let attention = if block == "self" { "self_attn" } else { "encoder_attn" };
    let module = match (block, tensor.get(1..)?) {
        ("ffn", number @ ("1" | "2")) => format!("fc{number}"),
        ("ffn", _) => "final_layer_norm".to_owned(),
        (_, letter @ ("q" | "k" | "v")) => format!("{attention}.{letter}_proj"),
        (_, "o") => format!("{attention}.out_proj"),
        _ => format!("{attention}_layer_norm"),
    };
    let is_bias = tensor.starts_with('b') || tensor.ends_with("bias");
    Some(format!("model.{side}.layers.{layer}.{module}.{}", if is_bias { "bias" } else { "weight" }))
}

/// The shape that transformers gives a tensor of a block.
pub fn shape_in_block(marian: &str, [rows, columns]: [usize; 2]) -> Vec<usize> {
    let is_matrix = marian.rsplit('_').next().is_some_and(|last| last.starts_with('W'));
    if is_matrix { vec![columns, rows] } else { vec![columns] }
}

/// Writes the transpose of `matrix`, whose rows have so many `columns`.
pub fn transpose(matrix: &[f32], columns: usize, output: &mut [f32]) {
    const BAND: usize = 16;
    let rows = matrix.len() / columns;
    for (band, values) in matrix.chunks(BAND * columns).enumerate() {
        for (column, output) in output.chunks_mut(rows).enumerate() {
            let values = values[column..].iter().step_by(columns);
            output[band * BAND..].iter_mut().zip(values).for_each(|(output, &value)| *output = value);
        }
    }
}

/// The file of weights in `folder`, if transformers has saved a model there.
pub fn weights_in(folder: &Path) -> Option<PathBuf> {
    let mut files = WEIGHTS.iter().map(|name| folder.join(name));
    files.find(|file| file.is_file()).filter(|_| folder.join(CONFIG).is_file())
}

/// Whether `path` is such a file. One of Muster's may have its name and its neighbours, but has other tensors.
pub fn is_weights(path: &Path) -> bool {
    let is_foreign = |file: TensorFile| {
        let tensors = muster_tensor::list(file.bytes()).unwrap_or_default();
        !tensors.iter().any(|tensor| tensor.name.ends_with("Wemb"))
    };
    WEIGHTS.iter().any(|name| path.ends_with(name))
        && folder_of(path).join(CONFIG).is_file()
        && TensorFile::open(path).is_ok_and(is_foreign)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = text::read(path, 16 << 20).map_err(Error::reading(path))?;
    serde_json::from_str(&text).map_err(|error| Defect::Json(error).at(path))
}

/// What `config.json` says of the model.
#[derive(Deserialize)]
struct Config {
    d_model: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_ffn_dim: usize,
    activation_function: Option<String>,
    #[serde(default)]
    scale_embedding: bool,
    pad_token_id: Option<usize>,
    decoder_start_token_id: usize,
}

/// All of the architecture but what the tensors tell.
fn read_config(path: &Path) -> Result<(Config, Architecture), Error> {
    let unsupported = |key, value: &dyn ToString, supported| {
        Defect::Unsupported { key, value: excerpt(&value.to_string()).into(), supported }.at(path)
    };
    let kind = &read_json::<serde_json::Value>(path)?["model_type"];
    if kind != "marian" {
        return Err(unsupported("model_type", kind, "\"marian\""));
    }
    let config: Config = read_json(path)?;
    let name = config.activation_function.as_deref().unwrap_or("gelu");
    let Some(&(_, activation)) = ACTIVATIONS.iter().find(|(known, _)| *known == name) else {
        return Err(unsupported("activation_function", &name, "relu, swish or gelu"));
    };
    let depths = [config.encoder_layers, config.decoder_layers];
    let inner_widths = [config.encoder_ffn_dim, config.decoder_ffn_dim];
    if config.decoder_attention_heads != config.encoder_attention_heads {
        return Err(unsupported("decoder_attention_heads", &config.decoder_attention_heads, "the encoder's"));
    }
    let (width, heads, frequencies) =
        (config.d_model, config.encoder_attention_heads, Frequencies::Transformers);
    let architecture = Architecture {
        width,
        depths,
        heads,
        inner_widths,
        activation,
        frequencies,
        ..Architecture::default()
    };
    // Its options have the limits of every size.
    let checked = super::marian::Description::parse(&architecture.to_yaml(), path)?.architecture;
    Ok((config, checked))
}

/// The tensors of one file, which are taken out as they are used.
struct Tensors<'a> {
    path: &'a Path,
    arrays: Arrays<'a>,
}

impl Tensors<'_> {
    fn check(&self, name: &str, shape: &[usize]) -> Result<&Array<'_>, Error> {
        match self.arrays.get(name) {
            Some(array) if array.shape == shape => Ok(array),
            Some(array) => {
                Err(Defect::Shape { name: name.into(), expected: shape.into(), found: array.shape.clone() }
                    .at(self.path))
            }
            None => Err(Defect::MissingTensor(name.into()).at(self.path)),
        }
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let values = native::floats(self.check(name, shape)?, self.path);
        self.arrays.remove(name);
        values
    }

    /// A matrix with a row for each token, if the file has it. Tied ones are stored once, or once for each name.
    fn take_table(&mut self, name: &str, width: usize) -> Result<Option<Vec<f32>>, Error> {
        let rows = self.arrays.get(name).map(|array| array.shape.first().map_or(2, |&rows| rows.max(2)));
        rows.map(|rows| self.take(name, &[rows, width])).transpose()
    }
}

/// The model whose weights are at `path`.
pub fn read(path: &Path) -> Result<(Architecture, Buffer), Error> {
    let config_path = folder_of(path).join(CONFIG);
    let (config, mut shape) = read_config(&config_path)?;
    let file = TensorFile::open(path).map_err(native::unusable(path))?;
    let listed =
        if path.ends_with(WEIGHTS[1]) { list_torch(file.bytes()) } else { muster_tensor::list(file.bytes()) };
    let arrays =
        listed.map_err(native::unusable(path))?.into_iter().map(|tensor| Array::within(file.bytes(), tensor));
    let mut tensors = Tensors { path, arrays: arrays.map(|array| (array.name.clone(), array)).collect() };
    let width = shape.width;

    let [of_encoder, of_decoder] =
        [0, 1].map(|side| match tensors.arrays.remove(&table_name(side, "positions")) {
            Some(table) => frequencies_of(&table, width, path),
            None => Ok(Frequencies::Transformers),
        });
    shape.frequencies = of_encoder?;
    if of_decoder? != shape.frequencies {
        return Err(Defect::OwnPositions(table_name(1, "positions")).at(path));
    }

    let names = [SHARED.into(), table_name(0, "tokens"), table_name(1, "tokens"), OUTPUT.into()];
    let [shared, source, target, output] = names.map(|name| tensors.take_table(&name, width));
    let (shared, source, target, output) = (shared?, source?, target?, output?);
    let any = [&shared, &target, &output, &source].into_iter().find_map(Option::as_deref);
    let target = target.as_deref().or(any).ok_or_else(|| Defect::MissingTensor(SHARED.into()).at(path))?;
    let (source, output) =
        (source.as_deref().or(shared.as_deref()).unwrap_or(target), output.as_deref().unwrap_or(target));
    if output.len() != target.len() {
        let [expected, found] = [target, output].map(|table| vec![table.len() / width, width]);
        return Err(Defect::Shape { name: OUTPUT.into(), expected, found }.at(path));
    }
    let Some(start) = target.chunks(width).nth(config.decoder_start_token_id) else {
        let value = config.decoder_start_token_id.to_string();
        return Err(Defect::Unsupported {
            key: "decoder_start_token_id",
            value,
            supported: "an id of the target",
        }
        .at(&config_path));
    };
    shape.words = [source, target]
        .map(|table| table.len() / width)
        .map(|rows| rows - usize::from(config.pad_token_id == Some(rows - 1)));
    (shape.ties_source, shape.ties_output) = (source == target, output == target);
    shape.has_start_vector = start.iter().any(|&value| value != 0.0);
    let bias = match tensors.arrays.contains_key(OUTPUT_BIAS) {
        true => tensors.take(OUTPUT_BIAS, &[1, target.len() / width])?,
        false => vec![0.0; shape.words[1]],
    };

    let layout = &Transformer::new(shape.clone()).layout;
    // Memory is taken only for sizes that the file bears out.
    for tensor in &layout.tensors {
        if let Some(name) = name_in_block(&tensor.name) {
            tensors.check(&name, &shape_in_block(&tensor.name, tensor.shape))?;
        }
    }
    let mut values = Buffer::zeroed(layout.length);
    // Embeddings are always scaled here. Unscaled ones shrink, and the last norm makes up for it in a tied output.
    let root = if config.scale_embedding { 1.0 } else { (width as f32).sqrt() };
    let last_norm = format!("decoder_l{}_ffn_ffn_ln", shape.depths[1]);
    for tensor in &layout.tensors {
        let own = &mut values[tensor.range.clone()];
        let length = own.len();
        match (&*tensor.name, name_in_block(&tensor.name)) {
            (marian, Some(name)) => {
                transpose(&tensors.take(&name, &shape_in_block(marian, tensor.shape))?, tensor.shape[0], own);
                if shape.ties_output && marian.starts_with(&last_norm) {
                    own.iter_mut().for_each(|value| *value *= root);
                }
            }
            ("decoder_ff_logit_out_Wt", _) => own.copy_from_slice(&output[..length]),
            ("decoder_ff_logit_out_b", _) => own.copy_from_slice(&bias[..length]),
            (marian, _) => {
                let side = usize::from(marian != "encoder_Wemb");
                let rows = [source, target][side][..shape.words[side] * width].iter().chain(start);
                own.iter_mut().zip(rows).for_each(|(value, stored)| *value = stored / root);
            }
        }
    }
    match tensors.arrays.into_keys().next() {
        Some(unknown) => Err(Defect::UnknownTensor(unknown).at(path)),
        None => Ok((shape, values)),
    }
}
