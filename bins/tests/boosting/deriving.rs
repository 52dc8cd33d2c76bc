//! What trees learn from many categories, from the parts of dates, and from sentences.

use crate::drawn::Draws;
use crate::scratch::{Scratch, number};

const FIT: &str = "pgbm-fit --train train.csv --target y";

impl Scratch {
    /// Writes `train.csv`, and then `test.csv` with the next rows.
    fn write_split(
        &self,
        header: &str,
        counts: [usize; 2],
        mut row: impl FnMut(usize, &mut Draws) -> String,
    ) {
        let (draws, mut numbers) = (&mut Draws(11), 0..);
        for (file, count) in ["train.csv", "test.csv"].into_iter().zip(counts) {
            let rows = numbers.by_ref().take(count).map(|at| row(at, draws) + "\n");
            self.write(file, format!("{header}\n{}", String::from_iter(rows)));
        }
    }
}

#[test]
fn each_of_a_thousand_shops_gets_its_own_level_and_a_new_one_a_wide_interval() {
    let scratch = Scratch::empty();
    // The levels have a standard deviation of 2.9, and the noise one of 0.5.
    let level = |shop: usize| (shop * 37 % 100) as f64 / 10.0;
    scratch.write_split("shop,y", [8000, 2000], |at, draws| {
        format!("s{},{}", at % 1000, level(at % 1000) + draws.normal() / 2.0)
    });
    for flags in ["--n-estimators 100", ""] {
        let scores = scratch.scores(&format!("{FIT} {flags}"));
        assert!(
            number(&scores, "rmse") < 0.7 && (0.88..0.96).contains(&number(&scores, "coverage")),
            "{flags}: {scores}"
        );
        let new = &scratch.json("printf 'shop\\nnew\\n' | pgbm-predict --model model --input -")[0];
        assert!((number(new, "mean") - 5.0).abs() < 1.0 && number(new, "sd") > 2.3, "{flags}: {new}");
    }
    assert_eq!(scratch.json("pgbm-inspect --model model --importance split").len(), 1);
}

#[test]
fn a_rows_own_target_does_not_leak_through_its_category_or_its_words() {
    let scratch = Scratch::empty();
    scratch.write_split("code,note,y", [3000, 3000], |_, draws| {
        let mut word = || (1000.0 * draws.uniform()) as u32;
        format!("c{},w{} w{} w{},{}", word(), word(), word(), word(), draws.normal())
    });
    // Without early stopping, a leak would be learnt in full, and would narrow the intervals.
    let scores = scratch.scores(&format!("{FIT} --n-estimators 30 --max-leaves 8 --max-bin 16"));
    assert!(number(&scores, "rmse") < 1.05 && (number(&scores, "coverage") - 0.9).abs() < 0.025, "{scores}");
}

#[test]
fn later_days_follow_the_weekday_and_the_hour() {
    let scratch = Scratch::empty();
    scratch.write_split("at,y", [1500, 500], |at, draws| {
        let hours = 5 * at as i64;
        // 1 January 1970 was a Thursday.
        let level = 10 * i64::from((hours / 24 + 3) % 7 >= 5) + 5 * i64::from(hours % 24 < 6);
        format!("{},{}", jiff::Timestamp::from_second(3600 * hours).unwrap(), level as f64 + draws.normal())
    });
    for flags in ["--n-estimators 100", "--time at", ""] {
        let scores = scratch.scores(&format!("{FIT} {flags}"));
        assert!(number(&scores, "rmse") < 1.3, "{flags}: {scores}");
    }
    let (_, note) = scratch.exits(0, "pgbm-inspect --model model --export-lightgbm export");
    assert!(note.contains("at.weekday, at.hour"), "{note}");
    let ranks =
        scratch.json("pgbm-inspect --model model --input test.csv --importance permutation --repeats 1");
    assert!(ranks.len() == 1 && number(&ranks[0], "importance") > 300.0, "{ranks:?}");
}

#[test]
fn sentences_are_learnt_from_their_words_and_pairs() {
    let scratch = Scratch::empty();
    scratch.write_split("review,y", [1000, 500], |_, draws| {
        let [is_good, is_denied] = [(); 2].map(|()| draws.uniform() < 0.5);
        let [one, other] = [(); 2].map(|()| (100.0 * draws.uniform()) as u32);
        let verdict =
            [["Bad", "not bad"], ["GOOD", "not good"]][usize::from(is_good)][usize::from(is_denied)];
        format!("\"Item w{one}, {verdict}; w{other}!\",{}", if is_good == is_denied { "sad" } else { "glad" })
    });
    assert!(scratch.exits(0, &format!("{FIT} --model model")).1.contains("  texts       review ("));
    assert!(number(&scratch.json("pgbm-inspect --model model --input test.csv")[0], "accuracy") > 0.97);
    let lines =
        scratch.json("printf 'review,x\\nNot so. Not good,1\\n,1\\n' | pgbm-predict --model model --input -");
    assert!(lines[0]["class"] == "sad" && lines[1]["mean"].is_number(), "{lines:?}");
    #[cfg(feature = "mpi")]
    assert!(scratch.read("model") == scratch.model(&format!("mpirun -n 2 {FIT} --threads 1")));
}
