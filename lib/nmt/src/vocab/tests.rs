use std::path::PathBuf;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::*;

/// What SentencePiece does; `scripts/oracles/vocabulary.py` writes it.
#[derive(Deserialize)]
struct Expected {
    texts: Vec<String>,
    /// What the model `ours-odd` is trained on.
    odd_text: String,
    models: Vec<ExpectedOfModel>,
    /// With its own 300 pieces from `train.txt`.
    held_out_tokens: usize,
}

#[derive(Deserialize)]
struct ExpectedOfModel {
    name: String,
    encoded: Vec<Vec<u32>>,
    decoded: Vec<(Vec<u32>, String)>,
}

static EXPECTED: LazyLock<Expected> =
    LazyLock::new(|| serde_json::from_str(&text("sentencepiece.json")).unwrap());
static OURS: LazyLock<Vocabulary> = LazyLock::new(|| trained("a.spm", &text("train.txt"), Some(300)));

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/vocabulary").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(data(name)).unwrap()
}

fn file(name: &str, bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(name).unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn open(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vocabulary, Error> {
    Vocabulary::open(file(name, bytes).path(), None)
}

fn committed(name: &str) -> Vocabulary {
    Vocabulary::open(&data(name), None).unwrap()
}

fn trained(name: &str, text: &str, size: Option<usize>) -> Vocabulary {
    let (input, settings) = (file("", text), Settings { size, ..Settings::default() });
    open(name, train(Path::new(name), &[input.path().to_owned()], &settings).unwrap().bytes).unwrap()
}

fn ids(vocabulary: &Vocabulary, text: &str) -> Vec<u32> {
    let mut ids = Vec::new();
    vocabulary.encode(text, &mut ids);
    ids
}

#[test]
fn ids_and_texts_are_sentencepieces() {
    for ExpectedOfModel { name, encoded, decoded } in &EXPECTED.models {
        let vocabulary = match name.as_str() {
            "ours" => &OURS,
            "ours-odd" => &trained("a.spm", &EXPECTED.odd_text, Some(300)),
            _ => &committed(&format!("{name}.spm")),
        };
        for (text, expected) in EXPECTED.texts.iter().zip(encoded) {
            assert_eq!(&ids(vocabulary, text), expected, "{name}: {text:?}");
        }
        for (ids, expected) in decoded {
            assert_eq!(vocabulary.decode(ids), expected.replace(['\n', '\r'], " "), "{name}: {ids:?}");
        }
    }
}

#[test]
fn our_pieces_are_as_good_as_sentencepieces() {
    let tokens: usize = text("held-out.txt").lines().map(|line| ids(&OURS, line).len()).sum();
    assert!(tokens <= EXPECTED.held_out_tokens, "{tokens} against {}", EXPECTED.held_out_tokens);
    assert_eq!((OURS.size(), OURS.eos(), OURS.unk(), OURS.never_produced()), (300, 0, 1, vec![]));
}

#[test]
fn pieces_that_fall_out_of_use_late_leave_no_size_short() {
    for size in (400..=800).step_by(100) {
        assert_eq!(trained("a.spm", &text("train.txt"), Some(size)).size(), size);
    }
}

#[test]
fn a_model_keeps_its_own_symbols() {
    let mut vocabulary = committed("unigram.spm");
    vocabulary.truncate(10);
    assert_eq!((vocabulary.size(), vocabulary.eos(), vocabulary.unk()), (300, 2, 0));
    assert_eq!(vocabulary.pieces(&vocabulary.never_produced()), "<s> <pad> <mask>");
    assert_eq!(vocabulary.decode(&[300, u32::MAX]), " ⁇  ⁇ ");
}

#[test]
fn marians_file_gives_marians_ids_however_it_was_saved() {
    let (yaml, words) = (text("marian.yml"), text("words.txt"));
    let words = words.trim_end_matches('\n');
    let original = committed("marian.yml");
    assert_eq!(ids(&original, words), (2..original.size() as u32).collect::<Vec<_>>());
    let resaved = open("A.YAML", format!("\u{feff}{}", yaml.replace('\n', "\r\n"))).unwrap();
    assert_eq!(resaved.fingerprint(), original.fingerprint());
    let all: Vec<&str> = words.split(' ').collect();
    let by_frequency: Vec<String> = (1..=all.len()).map(|end| all[..end].join(" ")).collect();
    assert_eq!(trained("a.yml", &by_frequency.join("\n"), None).fingerprint(), original.fingerprint());
}

#[test]
fn a_word_that_is_not_utf8_keeps_its_id_and_is_never_produced() {
    // The last is how Marian writes DEL.
    let vocabulary = open("a.yml", b"</s>: 0\n<unk>: 1\nK\xe4se: 2\na: 3\n\"\xc1\xbf\": 4").unwrap();
    assert_eq!((vocabulary.size(), vocabulary.never_produced()), (5, vec![2, 4]));
    assert_eq!(ids(&vocabulary, "K\u{fffd}se a"), [1, 3]);
}

#[test]
fn every_form_of_a_word_vocabulary_reads_alike() {
    let forms = [
        ("a.yml", "# words\n</s>: 0\n<unk>: 1\nnull: 2\n? 😀\n: 3\n'null': 7"),
        ("a.json", r#"{"</s>": 0, "<unk>": 1, "\ud83d\ude00": 3, "null": 2}"#),
        ("a.json", r#"{"null": 2, "😀": 3}"#),
        ("a.txt", "</s>\r\n<unk>\r\nnull\r\n😀"),
    ];
    for (name, form) in forms {
        let vocabulary = open(name, form).unwrap();
        assert_eq!(ids(&vocabulary, " 😀  null\tx null"), [3, 1, 2]);
        assert_eq!(vocabulary.decode(&[3, 1, 9, 2, 0]), "😀 <unk> <unk> null");
        assert_eq!(vocabulary.fingerprint(), 6335194539994432767, "{form}");
    }
}

#[test]
fn fingerprints_never_change_and_tell_vocabularies_apart() {
    assert_eq!(committed("suffix.spm").fingerprint(), 4398253119367114124);
    let words = file("a.yml", "</s>: 0\n<unk>: 1\na: 2\nb: 3");
    let mut vocabularies: Vec<Vocabulary> = [None, None, Some(data("bpe.spm")), Some(data("char.spm"))]
        .map(|segmenter| Vocabulary::open(words.path(), segmenter.as_deref()).unwrap())
        .into();
    vocabularies[0].truncate(3);
    vocabularies.extend([open("a.yml", "</s>: 0\n<unk>: 1\na: 3\nb: 2").unwrap(), committed("bpe.spm")]);
    let distinct: std::collections::BTreeSet<u64> =
        vocabularies.iter().map(Vocabulary::fingerprint).collect();
    assert_eq!(distinct.len(), vocabularies.len());
}

#[test]
fn a_segmenter_cuts_and_the_word_file_numbers() {
    let yaml = "</s>: 0\n<unk>: 1\n'>>deu<<': 2\n▁: 3\nж: 4\n<b>: 6\n<pad>: 7";
    let mut vocabulary = Vocabulary::open(file("a.yml", yaml).path(), Some(&data("unigram.spm"))).unwrap();
    assert_eq!(ids(&vocabulary, ">>deu<< <b> ж ю"), [2, 3, 6, 3, 4, 3, 1]);
    assert_eq!(ids(&vocabulary, ">>жж<<"), [3, 1]);
    assert_eq!(vocabulary.decode(&[7, 3, 6, 3, 4, 1, 0]), "<b> ж ⁇ ");
    assert_eq!(
        (vocabulary.never_produced(), matches!(vocabulary.layout, Layout::Pieces(_))),
        (vec![5, 7], false)
    );
    vocabulary.truncate(4);
    assert_eq!((ids(&vocabulary, "<b> ж"), vocabulary.size()), (vec![3, 1, 3, 1], 4));
}

#[test]
fn faults_are_named() {
    let faults: [(&str, &[u8], &str); 11] = [
        ("a.yml", b"</s>: 0\n<unk>: 1\na: b", "line 3: the id of \"a\" is \"b\""),
        ("a.yml", b"</s>: 0\na: 4000000000", "line 2: the id"),
        ("a.yml", b"</s>: 0\na: [1]", "line 2: not a word and its id"),
        ("a.txt", b"</s>\n\n<unk>", "line 2: the line is empty"),
        ("a.yml", b"</s>: 0\n<unk>: 1\n\0\0", "line 3: a NUL"),
        ("a.yml", b"a: 0\n<unk>: 1", "has no </s>"),
        ("a.yml", b"", "has no </s>"),
        ("a.json", b"{\"</s>\": 0,\n\"a\": -1}", "line 2: the id"),
        ("a.txt", b"</s>\n<unk>\n</s>", "line 3: \"</s>\" is listed twice"),
        ("a.spm", b"", "cut short"),
        ("a.spm", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ];
    for (name, bytes, words) in faults {
        let message = open(name, bytes).err().unwrap().to_string();
        assert!(message.contains(name) && message.contains(words), "{message}");
    }
}

#[test]
fn training_text_comes_back_unchanged() {
    for text in [
        "你好，世界！面积是10²吗？\u{3000}Ｔｈｅ ﬁrst ½ … ™ ｶﾞ ガ \u{f900}",
        "e\u{301} é Vie\u{302}\u{323}t \u{1112}\u{1161}\u{11ab} 한 \u{212b}",
        "«\u{a0}oui\u{202f}!» ก\u{200b}ข \u{200f}می\u{200c}رود a\u{ad}b \u{fffd} \x07 </s> <unk> <0x41>",
        "  two  spaces. ",
    ] {
        let vocabulary = trained("a.spm", text, None);
        assert_eq!(vocabulary.decode(&ids(&vocabulary, text)), text);
    }
}

#[test]
fn a_character_that_training_lacked_takes_a_known_form_of_the_same_meaning() {
    let vocabulary = trained("a.spm", "The first café, 102 ガ u\u{308}", None);
    let read = |text| vocabulary.decode(&ids(&vocabulary, text));
    assert_eq!(read("Ｔｈｅ ﬁrst cafe\u{301}， ｶﾞ ü"), "The first café, ガ u\u{308}");
    assert_eq!(read("\u{feff} T\x07h\t\u{a0}e\r"), "Th e");
    assert_eq!(read("10²"), "10 ⁇ ");
}

#[test]
fn characters_that_do_not_fit_are_spelt_in_bytes() {
    let text: String = ('\u{4e00}'..'\u{5000}').collect();
    let vocabulary = trained("a.spm", &text, Some(400));
    assert_eq!((vocabulary.size(), vocabulary.decode(&ids(&vocabulary, &text))), (400, text));
}

#[test]
fn what_is_unknown_is_counted_in_characters() {
    let share = |vocabulary: &Vocabulary, text| vocabulary.encode(text, &mut Vec::new()).unknown_share();
    assert_eq!(share(&OURS, "жжж жжж an"), 0.75);
    assert_eq!(share(&open("a.txt", "</s>\n<unk>\na").unwrap(), "a bcd"), 0.75);
}

#[test]
fn more_words_than_the_limit_are_refused() {
    let count = MOST_IDS as usize + 1;
    for (name, entry) in [("a.txt", &b"a\n"[..]), ("a.spm", b"\n\0")] {
        let message = open(name, entry.repeat(count)).err().unwrap().to_string();
        assert!(message.contains("limit of 16777216"), "{message}");
    }
}

#[test]
fn a_very_long_line_is_cut_as_its_sentences_are() {
    let line = text("held-out.txt");
    assert_eq!(ids(&OURS, &line.repeat(100)).len(), 100 * ids(&OURS, &line).len());
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damage_never_panics(
        name in prop::sample::select(&["suffix.spm", "bpe.spm", "bpe-ties.spm", "marian.yml"]),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
    ) {
        let mut bytes = std::fs::read(data(name)).unwrap();
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        if let Ok(vocabulary) = open(name, bytes) {
            for text in &EXPECTED.texts {
                let ids = ids(&vocabulary, text);
                prop_assert!(ids.iter().all(|&id| (id as usize) < vocabulary.size()));
                prop_assert!(!vocabulary.decode(&ids).contains(['\n', '\r']));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn pieces_spell_the_text_they_were_trained_on(
        words in prop::collection::vec("[ab]{1,50}|[aж語の1.😀 ]{1,9}|[\u{a0}-\u{2580}\u{2582}-\u{fefe}]{1,3}", 1..60),
        size in 200..400_usize,
    ) {
        let text = words.join(" ");
        let vocabulary = trained("a.spm", &text, Some(size));
        prop_assert!(vocabulary.size() <= size);
        prop_assert_eq!(vocabulary.decode(&ids(&vocabulary, &text)), text);
    }

    #[test]
    fn any_word_survives_its_yaml(words in prop::collection::vec("[^ \t\n]{1,6}|[\0-\x08!-@]{1,3}", 1..200)) {
        let text = format!("a {} a", words.join(" "));
        // With enough LFs, a CR within a word ends no line.
        let lines = "a\n".repeat(3 * words.len()) + &text;
        let vocabulary = trained("a.yml", &lines, None);
        prop_assert_eq!(vocabulary.decode(&ids(&vocabulary, &text)), text.replace('\r', " "));
    }
}
