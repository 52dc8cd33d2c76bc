//! The folder of `MarianMTModel` and `MarianTokenizer`.
//!
//! A model there has one id for padding. So both sides are filled up to one size, and `<pad>` comes after that.

use std::path::Path;

use muster_tensor::Format;
use serde_json::{Map, Value, json};

use super::SmallFiles;
use crate::files::transformers::{self as form, ACTIVATIONS, name_in_block, shape_in_block, table_name};
use crate::files::{native, position_table};
use crate::vocab::PAD;
use crate::{
    Architecture, BeamRule, Defect, Error, Frequencies, Model, Note, Observer, Search, Vocabularies,
};

pub const WEIGHTS: &str = form::WEIGHTS[0];
const POSITION_ROWS: usize = 1024;
/// The tokens of a translation, unless the search has a limit.
const USUAL_LENGTH: usize = 512;
/// The logit of the ids that are added, which leaves the others their probabilities.
const NEVER: f32 = -100.0;

fn padding(architecture: &Architecture) -> usize {
    architecture.words[0].max(architecture.words[1])
}

/// Whether one matrix serves all three tables. Transformers cannot tie the two sides without the output.
fn shares_all(architecture: &Architecture) -> bool {
    architecture.ties_source && architecture.ties_output
}

fn check(model: &Model, vocabularies: &Vocabularies, search: Search) -> Result<(), Error> {
    let refuse = |what, cure| Err(Defect::Unholdable { form: "transformers", what, cure }.at(&model.path));
    let Architecture { before_block, after_block, after_embedding, on_top, .. } = model.architecture();
    let steps = [
        ("pre-norm: transformer-preprocess", before_block, ""),
        ("transformer-postprocess", after_block, "an"),
        ("transformer-postprocess-emb", after_embedding, ""),
        ("transformer-postprocess-top", on_top, ""),
    ];
    if let Some((name, letters, _)) = steps.iter().find(|(_, letters, own)| letters.replace('d', "") != *own)
    {
        refuse(
            format!("{name} {letters:?}"),
            "it has only Marian's default steps, so export this --to marian",
        )
    } else if vocabularies.cutter(0).and(vocabularies.cutter(1)).is_none() {
        refuse("a vocabulary without a SentencePiece model".into(), "export this --to marian")
    } else if vocabularies.sides[0].eos() != vocabularies.sides[1].eos() {
        refuse("two ids of </s>".into(), "export this --to marian")
    } else if search.word_penalty != 0.0 {
        refuse("a word-penalty".into(), "give --word-penalty 0")
    } else if search.length_factor.is_some() {
        refuse("a max-length-factor".into(), "give --max-length-factor ''")
    } else {
        Ok(())
    }
}

pub fn small_files(model: &Model, vocabularies: &Vocabularies, search: Search) -> Result<SmallFiles, Error> {
    check(model, vocabularies, search)?;
    let (shape, target) = (model.architecture(), &vocabularies.sides[1]);
    let (pad, eos) = (padding(shape), target.eos());
    let [source_ids, target_ids] = vocabularies.sides.each_ref().map(|side| {
        let words = side.words(pad).into_iter().chain([PAD.to_owned()]);
        Value::from(Map::from_iter(words.zip((0..).map(|id: u32| id.into()))))
    });
    let is_joint = source_ids == target_ids;
    let config = json!({
        "model_type": "marian",
        "architectures": ["MarianMTModel"],
        "is_encoder_decoder": true,
        "vocab_size": pad + 1,
        "decoder_vocab_size": pad + 1,
        "d_model": shape.width,
        "encoder_layers": shape.depths[0],
        "decoder_layers": shape.depths[1],
        "encoder_attention_heads": shape.heads,
        "decoder_attention_heads": shape.heads,
        "encoder_ffn_dim": shape.inner_widths[0],
        "decoder_ffn_dim": shape.inner_widths[1],
        "activation_function": ACTIVATIONS.iter().find(|(_, known)| *known == shape.activation).map(|(name, _)| name),
        "scale_embedding": true,
        "max_position_embeddings": POSITION_ROWS,
        "share_encoder_decoder_embeddings": shares_all(shape),
        "tie_word_embeddings": shape.ties_output,
        "pad_token_id": pad,
        "decoder_start_token_id": pad,
        "eos_token_id": eos,
        "forced_eos_token_id": eos,
    });
    let mut banned = target.banned(shape.words[1], search.allows_unk);
    banned.extend(shape.words[1] as u32..=pad as u32);
    let mut generation = json!({
        "pad_token_id": pad,
        "decoder_start_token_id": pad,
        "eos_token_id": eos,
        "forced_eos_token_id": eos,
        "suppress_tokens": banned,
        "num_beams": search.beam,
        "max_length": search.most_tokens.map_or(USUAL_LENGTH, |most| POSITION_ROWS.min(most + 2)),
    });
    // Transformers objects to these in a greedy search.
    if search.beam > 1 {
        generation["length_penalty"] = json!(search.normalisation);
        generation["early_stopping"] = match search.rule {
            BeamRule::TransformersEarly => json!(true),
            BeamRule::TransformersLate => json!("never"),
            BeamRule::Marian | BeamRule::Transformers => json!(false),
        };
    }
    let tokeniser = json!({
        "tokenizer_class": "MarianTokenizer",
        "separate_vocabs": !is_joint,
        "model_max_length": POSITION_ROWS,
        "clean_up_tokenization_spaces": false,
    });
    let text = |value: &Value| Some(format!("{value:#}\n").into());
    Ok(vec![
        (form::CONFIG, text(&config)),
        (form::GENERATION_CONFIG, text(&generation)),
        ("tokenizer_config.json", text(&tokeniser)),
        (form::VOCABULARIES[0], text(&source_ids)),
        (form::VOCABULARIES[1], text(&target_ids).filter(|_| !is_joint)),
    ])
}

pub fn write_weights(
    path: &Path,
    model: &Model,
    vocabularies: &Vocabularies,
    observer: &dyn Observer,
) -> Result<(), Error> {
    if let Some(punctuation) = &vocabularies.punctuation {
        observer.note(Note::NoPunctuation(punctuation.path.clone()));
    }
    let shape = model.architecture();
    let (width, pad) = (shape.width, padding(shape));
    let table = |name: &str, values: &[f32], side: usize| {
        let (words, start) = values.split_at(shape.words[side] * width);
        let mut rows = words.to_vec();
        rows.resize((pad + 1) * width, 0.0);
        rows[pad * width..][..start.len()].copy_from_slice(start);
        native::array(name, &[pad + 1, width], &rows)
    };
    let (mut arrays, mut bias) = (Vec::new(), vec![0.0; shape.words[1]]);
    for tensor in &model.plan.layout.tensors {
        let values = &model.values[tensor.range.clone()];
        let own_table = |side| table(&table_name(side, "tokens"), values, side);
        match (&*tensor.name, name_in_block(&tensor.name)) {
            (marian, Some(name)) => {
                let mut turned = vec![0.0; values.len()];
                form::transpose(values, tensor.shape[1], &mut turned);
                arrays.push(native::array(&name, &shape_in_block(marian, tensor.shape), &turned));
            }
            ("Wemb", _) if shares_all(shape) => arrays.push(table(form::SHARED, values, 1)),
            ("Wemb", _) => arrays.extend([0, 1].map(own_table)),
            ("encoder_Wemb", _) => arrays.push(own_table(0)),
            ("decoder_Wemb", _) => arrays.push(own_table(1)),
            ("decoder_ff_logit_out_b", _) => bias.copy_from_slice(values),
            _ => arrays.push(table(form::OUTPUT, values, 1)),
        }
    }
    bias.resize(pad + 1, NEVER);
    arrays.push(native::array(form::OUTPUT_BIAS, &[1, pad + 1], &bias));
    if shape.frequencies != Frequencies::Transformers {
        arrays
            .extend([0, 1].map(|side| position_table(&table_name(side, "positions"), shape, POSITION_ROWS)));
    }
    native::write(path, Format::Safetensors, &arrays, [("format".to_owned(), "pt".to_owned())].into())
}
