//! The search that a folder of transformers asks for, as options.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::keys::TRANSLATOR;
use super::{Given, Options};
use crate::files::transformers::{CONFIG, GENERATION_CONFIG, VOCABULARIES, read_json};
use crate::{Defect, Error};

/// Settings that are not followed, each with the number at which it does nothing.
const UNSUPPORTED: [(&str, f64); 12] = [
    ("do_sample", 0.0),
    ("repetition_penalty", 1.0),
    ("encoder_repetition_penalty", 1.0),
    ("no_repeat_ngram_size", 0.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("min_length", 0.0),
    ("min_new_tokens", 0.0),
    ("num_beam_groups", 1.0),
    ("forced_bos_token_id", f64::NAN),
    ("begin_suppress_tokens", f64::NAN),
    ("sequence_bias", f64::NAN),
    ("exponential_decay_length_penalty", f64::NAN),
];

/// Older folders have these settings in their `config.json`.
pub fn read(folder: &Path) -> Result<Options, Error> {
    let own = folder.join(GENERATION_CONFIG);
    let path = &if own.is_file() { own } else { folder.join(CONFIG) };
    let mut settings: Map<String, Value> = read_json(path)?;
    settings.retain(|_, value| {
        !value.is_null() && *value != false && value.as_array().is_none_or(|list| !list.is_empty())
    });
    let is_on =
        |&(name, off): &(&str, f64)| settings.get(name).is_some_and(|value| value.as_f64() != Some(off));
    if let Some((name, _)) = UNSUPPORTED.into_iter().find(is_on) {
        return Err(Defect::OwnSearch(name.into()).at(path));
    }
    refuse_banned_words(folder, &settings, path)?;

    let mut options = Options::new(TRANSLATOR);
    let mut give = |option: &str, name: &str, value: String| {
        let origin = format!("{}, {name}", path.display());
        options.given.insert(option.to_owned(), Given { values: vec![value], origin });
    };
    for (option, name) in [("beam-size", "num_beams"), ("normalize", "length_penalty")] {
        give(option, name, settings.get(name).map_or("1".into(), Value::to_string));
    }
    let rule = match settings.get("early_stopping") {
        None => "transformers",
        Some(Value::Bool(_)) => "transformers-early",
        Some(_) => "transformers-late",
    };
    give("beam-rule", "early_stopping", rule.into());
    // These count the last token, which is forced to be </s>; and the older one the start too.
    let forced = u64::from(settings.contains_key("forced_eos_token_id"));
    let limit = |name, start: u64| Some((name, settings.get(name)?.as_u64()?.saturating_sub(start + forced)));
    // Older versions wrote their default of 20 into every config.
    let older = limit("max_length", 1).filter(|_| !(path.ends_with(CONFIG) && settings["max_length"] == 20));
    if let Some((name, most)) = limit("max_new_tokens", 0).or(older) {
        give("max-output-length", name, most.to_string());
    }
    Ok(options)
}

/// Only symbols such as `<pad>` may be banned, which a search does not produce anyway.
fn refuse_banned_words(folder: &Path, settings: &Map<String, Value>, path: &Path) -> Result<(), Error> {
    for name in ["bad_words_ids", "suppress_tokens"] {
        let Some(banned) = settings.get(name).and_then(Value::as_array) else { continue };
        let vocabulary = VOCABULARIES.iter().rev().map(|name| folder.join(name)).find(|path| path.is_file());
        let Some(ids) = vocabulary.map(|path| read_json::<Map<String, Value>>(&path)).transpose()? else {
            continue;
        };
        let is_symbol = |word: &str| word.starts_with('<') && word.ends_with('>');
        let symbols = HashSet::<_>::from_iter(
            ids.iter().filter(|(word, _)| is_symbol(word)).filter_map(|(_, id)| id.as_u64()),
        );
        let lone_id = |entry: &Value| {
            entry.as_array().filter(|ids| ids.len() == 1).map_or(entry.as_u64(), |ids| ids[0].as_u64())
        };
        if !banned.iter().all(|entry| lone_id(entry).is_some_and(|id| symbols.contains(&id))) {
            return Err(Defect::OwnSearch(name.into()).at(path));
        }
    }
    Ok(())
}
