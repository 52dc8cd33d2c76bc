//! OPUS-MT's folder.

use std::path::Path;

use super::{SmallFiles, read};
use crate::files::marian::Description;
use crate::files::{POSITIONS, native, position_table};
use crate::options::yaml;
use crate::{Activation, Defect, Error, Model, Note, Observer, Search, Vocabularies, vocab};

pub const WEIGHTS: &str = "model.npz";
const JOINT: &str = "joint.vocab.yml";
const SEPARATE: [&str; 2] = ["model.src.vocab.yml", "model.trg.vocab.yml"];
/// As many as CTranslate2's own table has.
const POSITION_ROWS: usize = 2048;

const STOPS_MARIAN: &str = "# marian-decoder 1.12 mistranslates with pre-norm. It does not know this key, and so stops.\n\
                            transformer-positions: marian\n";

/// Marian's decoder then leaves the keys of earlier steps unnormalised, unlike its trainer and its scorer.
fn has_pre_norm(model: &Model) -> bool {
    model.architecture().before_block.contains('n')
}

pub fn small_files(model: &Model, vocabularies: &Vocabularies, search: Search) -> Result<SmallFiles, Error> {
    let architecture = model.architecture();
    let unholdable = |what: &str| {
        Err(Defect::Unholdable {
            form: "Marian's form",
            what: what.into(),
            cure: "export it to transformers",
        }
        .at(&model.path))
    };
    if architecture.has_start_vector {
        return unholdable("transformer-start-vector, as its decoder always starts from zeros");
    } else if vocabularies.cutter(0).is_some() != vocabularies.cutter(1).is_some() {
        let (what, cure) =
            ("a SentencePiece model on one side alone".into(), "give Marian an .npz of nmt-step");
        return Err(Defect::Unholdable { form: "OPUS-MT's folder", what, cure }.at(&model.path));
    }
    let [source, target] = [0, 1].map(|side| {
        vocab::to_yaml(vocabularies.sides[side].words(architecture.words[side]).iter().map(String::as_str))
    });
    let is_joint = source == target;
    let one = |key, value: &dyn ToString| yaml::line(key, &[value.to_string()], false);
    let config = [
        one("relative-paths", &true),
        yaml::line("models", &[WEIGHTS], true),
        yaml::line("vocabs", &if is_joint { [JOINT; 2] } else { SEPARATE }, true),
        one("beam-size", &search.beam),
        one("normalize", &search.normalisation),
        one("word-penalty", &search.word_penalty),
        search.length_factor.map(|factor| one("max-length-factor", &factor)).unwrap_or_default(),
        if search.allows_unk { one("allow-unk", &true) } else { String::new() },
        // Marian stops at a key that it does not know, where it would otherwise compute with its own positions.
        architecture.yaml_beyond_marian(),
        if has_pre_norm(model) && architecture.is_marians() {
            STOPS_MARIAN.to_owned()
        } else {
            String::new()
        },
    ];
    Ok(vec![
        ("decoder.yml", Some(config.concat().into())),
        (JOINT, is_joint.then(|| source.clone().into())),
        (SEPARATE[0], (!is_joint).then(|| source.into())),
        (SEPARATE[1], (!is_joint).then(|| target.into())),
        ("preprocess.sh", vocabularies.punctuation.as_ref().map(|script| read(&script.path)).transpose()?),
    ])
}

pub fn write_weights(path: &Path, model: &Model, observer: &dyn Observer) -> Result<(), Error> {
    let architecture = model.architecture().clone();
    if !architecture.is_marians() {
        observer.note(Note::BeyondMarian);
    }
    if has_pre_norm(model) {
        observer.note(Note::PreNorm);
    }
    if architecture.activation == Activation::Gelu {
        observer.note(Note::RoughGelu);
    }
    let table = position_table(POSITIONS, &architecture, POSITION_ROWS);
    let arrays = native::arrays_of(&model.plan.layout, "", &model.values).chain([table]);
    let description =
        Description { longest_target: model.description.longest_target, ..Description::of(architecture) };
    Model::write_arrays(path, arrays.collect(), description.to_yaml())
}
