use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use super::*;

/// A small corpus and what sacreBLEU makes of it; `scripts/oracles/metrics.py` writes them.
#[derive(Deserialize)]
struct Case {
    pairs: Vec<(String, String)>,
    /// By the names of the tokenisers.
    bleu: std::collections::BTreeMap<String, ([i64; 10], f64)>,
    chrf: ([i64; 18], f64),
}

#[test]
fn counts_and_scores_are_sacrebleus() {
    for line in include_str!("../../../../testdata/vocabulary/metrics.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        for tokeniser in Tokeniser::ALL {
            let (mut bleu, (counts, score)) = (Bleu::default(), case.bleu[tokeniser.name()]);
            case.pairs.iter().for_each(|(hypothesis, reference)| bleu.add(tokeniser, hypothesis, reference));
            assert_eq!(bleu.0, counts, "{tokeniser:?}: {line}");
            assert!((bleu.score() - score).abs() < 1e-10, "{tokeniser:?}: {line}");
        }
        let mut chrf = Chrf::default();
        case.pairs.iter().for_each(|(hypothesis, reference)| chrf.add(hypothesis, reference));
        assert_eq!(chrf.0, case.chrf.0, "{line}");
        assert!((chrf.score() - case.chrf.1).abs() < 1e-10, "{line}");
    }
}

#[test]
fn the_script_of_the_references_picks_the_tokeniser() {
    for (reference, name) in [
        ("Ein Hund läuft über die Wiese.", "13a"),
        ("The old name of the city, 北平, is still on some of the signs.", "13a"),
        ("개가 풀밭을 달린다.", "13a"),
        ("", "13a"),
        ("一只狗在草地上跑。", "zh"),
        ("请用 Microsoft Visual Studio 打开", "zh"),
        ("犬が草原を走る。", "char"),
        ("สุนัขวิ่งบนสนามหญ้า", "char"),
        ("ឆ្កែរត់លើវាលស្មៅ", "char"),
        ("ခွေးပြေးနေသည်", "char"),
    ] {
        assert_eq!(Tokeniser::for_references([reference]).name(), name, "{reference}");
    }
}

#[test]
fn segmented_text_is_split_on_spaces_only() {
    let mut bleu = Bleu::default();
    bleu.add_segmented(" a,b  c\u{a0}d e", "a,b c\u{a0}d .");
    assert_eq!(bleu.0, [3, 3, 2, 1, 0, 0, 3, 2, 1, 0]);
}

#[test]
fn no_sentences_score_zero() {
    assert_eq!([Bleu::default().score(), Chrf::default().score()], [0.0, 0.0]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn only_the_reference_scores_100(reference in "([a-c1.,ß-]{1,4} ){4,9}", extra in "[a-c]{1,3}") {
        let scores = |hypothesis: &str| {
            let (mut bleu, mut chrf) = (Bleu::default(), Chrf::default());
            bleu.add(Tokeniser::Words, hypothesis, &reference);
            chrf.add(hypothesis, &reference);
            [bleu.score(), chrf.score()]
        };
        prop_assert!(scores(&reference).iter().all(|score| (score - 100.0).abs() < 1e-9));
        prop_assert!(scores(&(extra + " " + &reference)).iter().all(|score| (0.0..99.99).contains(score)));
    }
}
