//! Samples from a text file or a table's column. Those of one length go together, so that none is padded.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use muster_formats::{spelling, text};
use muster_table::{Kind, Options, Request, Source};
use muster_tensor::{Array, Dtype};
use serde::Deserialize;
use tokenizers::{EncodeOptions, Encoding, Override, Tokenizer, TruncationParams};

use super::file::{SampleFile, has_extension};
use super::reading::{Classes, Reading, load, plain};
use crate::{Error, Model, Problem, Result, float_array};

/// transformers' names of a model's inputs.
pub const TOKENS: &str = "input_ids";
pub const MASK: &str = "attention_mask";
const TYPES: &str = "token_type_ids";
const POSITIONS: &str = "position_ids";

const TEXT_COLUMNS: [&[&str]; 7] = [
    &["text"],
    &["sentence1", "sentence2"],
    &["premise", "hypothesis"],
    &["question", "sentence"],
    &["question1", "question2"],
    &["sentence"],
    &["review"],
];
const LABEL_COLUMNS: [&str; 2] = ["label", "labels"];
const USUAL_LENGTH: usize = 512;
/// transformers writes 10³⁰ for a length that it does not know.
const LONGEST: f64 = 1e6;
const LARGEST_FILE: u64 = 1 << 28;

struct Row {
    /// One, or a pair.
    sentences: Vec<String>,
    label: Option<f32>,
}

fn lines(path: &Path) -> Result<Vec<Row>> {
    let all = text::read(path, LARGEST_FILE).map_err(Error::in_file(path))?;
    let lines = all.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(|line| Row { sentences: vec![line.to_owned()], label: None }).collect())
}

/// Sentences hold commas of their own, so only the name of a column shows which row and delimiter make the header.
fn open_table(path: &Path, reading: &Reading) -> Result<Source> {
    let given = reading.text.iter().chain(&reading.label).map(String::as_str);
    for name in given.chain(LABEL_COLUMNS).chain(TEXT_COLUMNS.map(|names| names[0])) {
        let source = Source::open(path, &Options { expected_column: Some(name), ..Options::default() })?;
        if source.has_column(name) {
            return Ok(source);
        }
    }
    Ok(Source::open(path, &Options::default())?)
}

fn table(path: &Path, model: &Model, reading: &Reading) -> Result<Vec<Row>> {
    let source = open_table(path, reading)?;
    let usual = TEXT_COLUMNS.into_iter().find(|names| names.iter().all(|name| source.has_column(name)));
    let label = reading.label.as_deref().or(LABEL_COLUMNS.into_iter().find(|name| source.has_column(name)));
    let label = label.map(|name| source.column(name)).transpose()?;
    let others = Vec::from_iter((0..source.names().len()).filter(|&column| Some(column) != label));
    let columns: Vec<usize> = match usual {
        _ if !reading.text.is_empty() => {
            reading.text.iter().map(|name| source.column(name)).collect::<Result<_, _>>()?
        }
        Some(names) => names.iter().map(|name| source.column(name)).collect::<Result<_, _>>()?,
        None if others.len() == 1 => others,
        None => return Err(Problem::NoTextColumn(source.names().to_vec()).at(path)),
    };
    let classes = Classes::of(model)?.by_name();
    let class_of = |name: &str| {
        let class = name
            .parse()
            .ok()
            .filter(|number: &f32| number.is_finite())
            .or_else(|| classes.get(&plain(name)).copied());
        class.ok_or_else(|| {
            let nearest =
                spelling::nearest(&plain(name), classes.keys().map(String::as_str)).map(str::to_owned);
            Problem::UnknownLabel { label: name.to_owned(), nearest }.at(path)
        })
    };
    let requests =
        columns.iter().copied().chain(label).map(|column| Request { column, kind: Kind::Verbatim });
    let mut rows = Vec::new();
    for batch in source.batches(requests.collect()) {
        let batch = batch?;
        let texts = Vec::from_iter((0..columns.len()).map(|column| batch.texts(column)));
        let labels = label.map(|_| batch.texts(columns.len()));
        for row in (0..batch.rows()).filter(|&row| texts.iter().any(|column| !column[row].trim().is_empty()))
        {
            let label = labels.as_ref().map(|labels| class_of(labels[row].trim())).transpose()?;
            rows.push(Row {
                sentences: texts.iter().map(|column| column[row].trim().to_owned()).collect(),
                label,
            });
        }
    }
    Ok(rows)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenizerConfig {
    model_max_length: Option<f64>,
}

fn padding_of(tokenizer: &Tokenizer) -> u32 {
    let named = || ["[PAD]", "<pad>"].iter().find_map(|token| tokenizer.token_to_id(token));
    tokenizer.get_padding().map(|padding| padding.pad_id).or_else(named).unwrap_or(0)
}

/// A file of samples for each length.
pub fn read(path: &Path, model: &Model, reading: &Reading) -> Result<Vec<SampleFile>> {
    let inputs = model.inputs();
    let roles = inputs.iter().map(|input| match &*input.name {
        _ if inputs.len() == 1 => Ok(TOKENS),
        name @ (TOKENS | MASK | TYPES | POSITIONS) => Ok(name),
        name => Err(model.fault(Problem::NoTextInput(name.to_owned()))),
    });
    let roles: Vec<&str> = roles.collect::<Result<_>>()?;
    let file = reading.tokenizer.clone().or_else(|| model.companion("tokenizer.json"));
    let file = &file.ok_or_else(|| Problem::NoTokenizer.at(path))?;
    let unfit = |error: tokenizers::Error| Problem::Tokenizer(error.to_string()).at(file);
    let tokenizer = tokenizers::from_file(file).map_err(unfit)?;

    let fixed = inputs.iter().find_map(|input| *input.shape()?.get(1)?);
    let config: TokenizerConfig =
        load(Some(file.with_file_name("tokenizer_config.json")).filter(|file| file.exists()))?;
    let stated = config
        .model_max_length
        .filter(|length| (1.0..LONGEST).contains(length))
        .map(|length| length as usize);
    let stated = stated.or(tokenizer.get_truncation().map(|truncation| truncation.max_length));
    let given = reading.max_length.map(NonZeroUsize::get).into_iter().chain(fixed).min();
    let mut truncation = TruncationParams::default();
    truncation.max_length = given.or(stated).unwrap_or(USUAL_LENGTH);
    let mut options = EncodeOptions::default();
    (options.padding, options.truncation) = (Override::Off, truncation.into());

    let unpacked = if has_extension(path, &["gz"]) { &path.with_extension("") } else { path };
    let is_table = has_extension(unpacked, &["csv", "tsv", "json", "jsonl", "parquet"])
        || !reading.text.is_empty()
        || reading.label.is_some();
    let mut by_length = BTreeMap::<usize, Vec<(Encoding, Option<f32>)>>::new();
    for Row { sentences, label } in if is_table { table(path, model, reading)? } else { lines(path)? } {
        let encoded = match &sentences[..] {
            [first, second] => tokenizer.encode((first, second), &options),
            _ => tokenizer.encode(&sentences[0], &options),
        };
        for encoding in
            encoded.wait().map_err(unfit)?.into_iter().take(1).filter(|found| !found.ids().is_empty())
        {
            by_length.entry(fixed.unwrap_or(encoding.ids().len())).or_default().push((encoding, label));
        }
    }
    if by_length.is_empty() {
        return Err(Problem::NoSample.at(path));
    }
    let padding = padding_of(&tokenizer);
    let value = |role: &str, encoding: &Encoding, place: usize| match role {
        TOKENS => encoding.ids().get(place).copied().unwrap_or(padding).into(),
        MASK => (place < encoding.ids().len()).into(),
        TYPES => encoding.type_ids().and_then(|types| types.get(place).copied()).unwrap_or(0).into(),
        _ => place as i64,
    };
    let of_length = |(length, rows): (usize, Vec<(Encoding, Option<f32>)>)| {
        let mut arrays = Vec::from_iter(inputs.iter().zip(&roles).map(|(input, role)| {
            let values = rows
                .iter()
                .flat_map(|(encoding, _)| (0..length).map(move |place| value(role, encoding, place)));
            let bytes = values.flat_map(i64::to_le_bytes).collect();
            Array { name: input.name.clone(), dtype: Dtype::I64, shape: vec![rows.len(), length], bytes }
        }));
        let labels: Option<Vec<f32>> = rows.iter().map(|(_, label)| *label).collect();
        arrays.extend(labels.map(|labels| float_array("label", &[rows.len()], &labels)));
        SampleFile::in_memory(path, &format!("length-{length:06}"), arrays)
    };
    Ok(by_length.into_iter().map(of_length).collect())
}
