//! The key of an unfinished output: a hash of all that decides its lines, so that a run resumes only its own work.

use xxhash_rust::xxh3::xxh3_64;

use super::Task;
use crate::decode::Member;
use crate::{Activation, Architecture, BeamRule, LengthLimit, Search, Vocabularies};

/// Files hold it, so the text that is hashed must stay as it is, whatever becomes of the names in the code.
pub fn key(members: &[Member<'_>], vocabularies: &Vocabularies, task: Task, scores: bool) -> u64 {
    let texts = members.iter().map(|member| describe(member, vocabularies, task, scores));
    xxh3_64(String::from_iter(texts).as_bytes())
}

fn describe(member: &Member<'_>, vocabularies: &Vocabularies, task: Task, scores: bool) -> String {
    let architecture = &member.model.architecture;
    let Architecture { words, width, depths, heads, inner_widths, ties_source, ties_output, .. } =
        architecture;
    let Architecture { before_block, after_block, after_embedding, on_top, has_output_bias, .. } =
        architecture;
    let Task { search, limit: LengthLimit { longest, crops }, prints_pieces } = task;
    let Search { beam, lists_all, allows_unk, normalisation, word_penalty, length_factor, most_tokens, rule } =
        search;
    let activation = match architecture.activation {
        Activation::Relu => "Relu",
        Activation::Swish => "Swish",
        Activation::Gelu => "Gelu",
    };
    let weights = xxh3_64(bytemuck::cast_slice(&member.weights.values()));
    let cutting = (vocabularies.fingerprints(), vocabularies.punctuation_fingerprint());
    let mut text = format!(
        "{weights} Architecture {{ words: {words:?}, width: {width}, depths: {depths:?}, heads: {heads}, \
         inner_widths: {inner_widths:?}, activation: {activation}, before_block: {before_block:?}, \
         after_block: {after_block:?}, after_embedding: {after_embedding:?}, on_top: {on_top:?}, \
         ties_source: {ties_source}, ties_output: {ties_output}, has_output_bias: {has_output_bias} }} {cutting:?} \
         Task {{ scores: {scores}, limit: LengthLimit {{ longest: {longest}, crops: {crops}, option: \"max-length\" }}, \
         search: Search {{ beam: {beam}, lists_all: {lists_all}, allows_unk: {allows_unk}, \
         normalisation: {normalisation:?}, word_penalty: {word_penalty:?}, length_factor: {length_factor:?} }}, \
         prints_pieces: {prints_pieces} }}"
    );
    let rarer = (member.factor, member.weights.cpu().quantises, most_tokens, rule as u8);
    if rarer != (1.0, false, None, BeamRule::Marian as u8) {
        text += &format!("{rarer:?}");
    }
    text + &architecture.yaml_beyond_marian()
}
