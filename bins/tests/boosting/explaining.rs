//! `pgbm-predict --explain`.

use serde_json::Value;

use crate::scratch::{Scratch, number};

fn total(base: &Value, contributions: &Value) -> f64 {
    contributions.as_object().unwrap().values().chain([base]).map(|part| part.as_f64().unwrap()).sum()
}

#[test]
fn contributions_are_lightgbms() {
    let scratch = Scratch::new();
    let found = scratch
        .json("head -n 101 credit.csv | pgbm-predict --model $TESTDATA/credit-v2.model --input - --explain");
    let mut expected =
        include_str!("../../../testdata/lightgbm/contributions.csv").lines().map(|line| line.split(','));
    let names = Vec::from_iter(expected.next().unwrap());
    assert_eq!(found.len(), 100);
    for (line, cells) in found.iter().zip(expected) {
        for (&name, cell) in names.iter().zip(cells) {
            let own = number(if name == "base" { line } else { &line["contributions"] }, name);
            assert!((own - cell.parse::<f64>().unwrap()).abs() < 1e-12, "{name}: {own} against {cell}");
        }
    }
    scratch.refuses(
        "pgbm-predict --model $TESTDATA/credit-v1.model --input credit.csv --explain",
        "train it again",
    );
}

#[test]
fn they_add_up_under_every_link_with_gaps_and_at_a_bound() {
    let scratch = Scratch::credit_split(500);
    scratch.exits(
        0,
        "awk -F, -v OFS=, 'NR > 1 && NR % 7 == 0 { $2 = \"\"; $4 = \"\" } NR < 600' test.csv >gaps.csv",
    );
    type Inverse = fn(f64) -> f64;
    let links: [(&str, Inverse); 4] = [
        ("Price", |sum| sum),
        ("Debt --n-estimators 60", |sum| sum),
        ("Price --loss gamma --n-estimators 20", f64::exp),
        ("Status --n-estimators 20", |sum| 1.0 / (1.0 + (-sum).exp())),
    ];
    for (flags, link) in links {
        scratch.model(&format!("pgbm-fit --train train.csv --target {flags}"));
        let explain = "pgbm-predict --model model --input gaps.csv --explain";
        let lines = scratch.json(explain);
        for line in &lines {
            assert!(
                (link(total(&line["base"], &line["contributions"])) - number(line, "mean")).abs() < 1e-8,
                "{line}"
            );
        }
        assert!(!flags.starts_with("Debt") || lines.iter().any(|line| line["mean"] == 0.0));
        assert!(scratch.json(&format!("{explain} --threads 5 --simd portable")) == lines, "{flags}");
    }
    scratch.model("pgbm-fit --train train.csv --target Job --n-estimators 10");
    for line in scratch.json("pgbm-predict --model model --input gaps.csv --explain") {
        let odds = |class: &str| total(&line["base"][class], &line["contributions"][class]).exp();
        let chances = line["probabilities"].as_object().unwrap();
        let all: f64 = chances.keys().map(|class| odds(class)).sum();
        assert!(
            chances.iter().all(|(class, chance)| (odds(class) / all - chance.as_f64().unwrap()).abs() < 1e-9)
        );
    }
    let (text, _) = scratch.exits(0, "pgbm-predict --model model --input gaps.csv --explain --csv");
    let mut rows = text.lines().map(|line| Vec::from_iter(line.split(',')));
    let header = rows.next().unwrap();
    assert!(header.contains(&"base_fixed") && header.contains(&"contribution_partime_Age"), "{header:?}");
    assert!(rows.all(|row| row.len() == header.len()));
}

#[test]
fn what_is_derived_counts_as_its_column() {
    let scratch = Scratch::empty();
    let row = |at: i64| {
        let day = jiff::civil::date(2024, 1, 1) + jiff::Span::new().days(at % 140);
        let (mood, liked) = if at % 3 == 0 { ("liked", 4) } else { ("hated", 0) };
        format!(
            "{day},we {mood} item {} a lot,{},{}\n",
            at % 499,
            at % 11,
            10 * i64::from(at % 7 == 5) + liked
        )
    };
    scratch.write("train.csv", "day,review,other,y\n".to_owned() + &String::from_iter((0..1470).map(row)));
    scratch.model("pgbm-fit --train train.csv --target y --n-estimators 60");
    let ask = "printf 'day,review,other\\n2024-02-03,we liked item 7 a lot,3\\n' | pgbm-predict --model model --input - --explain";
    let parts = &scratch.json(ask)[0]["contributions"];
    assert_eq!(Vec::from_iter(parts.as_object().unwrap().keys()), ["day", "review", "other"]);
    for (name, expected) in [("day", 60.0 / 7.0), ("review", 8.0 / 3.0), ("other", 0.0)] {
        assert!((number(parts, name) - expected).abs() < 0.1, "{parts}");
    }
    let (text, _) = scratch.exits(0, &format!("{ask} --csv"));
    assert!(text.contains(",q0.95,base,contribution_day,contribution_review,contribution_other\n"), "{text}");
}
