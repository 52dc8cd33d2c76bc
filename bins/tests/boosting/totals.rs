//! Rows that sum up others are left out, and no true row is.

use crate::columns::FIT;
use crate::scratch::Scratch;

/// A town, a day, a count and a target, with 12 rows to each town.
fn rows(towns: [&'static str; 4]) -> Vec<(&'static str, String, f64, f64)> {
    let row = |row: usize| {
        let day = format!("2024-03-{:02}", row % 12 + 1);
        (towns[row / 12], day, (row * row % 11) as f64, (row * 37 % 23) as f64 + 0.25)
    };
    (0..48).map(row).collect()
}

/// The table with `between(town, sums)` after each town, and `after(sums)` at its end.
pub fn with(
    towns: [&'static str; 4],
    between: fn(&str, [f64; 2]) -> String,
    after: fn([f64; 2]) -> String,
) -> String {
    let (mut text, mut all) = ("town,day,count,y\n".to_owned(), [0.0; 2]);
    for group in rows(towns).chunks(12) {
        text.extend(group.iter().map(|(town, day, count, y)| format!("{town},{day},{count},{y}\n")));
        let sums = group.iter().fold([0.0; 2], |[counts, ys], row| [counts + row.2, ys + row.3]);
        text += &between(group[0].0, sums);
        all = [all[0] + sums[0], all[1] + sums[1]];
    }
    text + &after(all)
}

pub const TOWNS: [&str; 4] = ["Ulm", "Bonn", "Kiel", "Hof"];

fn plain(towns: [&'static str; 4]) -> String {
    with(towns, |_, _| String::new(), |_| String::new())
}

fn ending(towns: [&'static str; 4], after: fn([f64; 2]) -> String) -> String {
    with(towns, |_, _| String::new(), after)
}

pub fn subtotalled() -> String {
    with(
        TOWNS,
        |town, [count, y]| format!("{town} Total,,{count},{y}\n"),
        |[count, y]| format!("Grand Total,,{count},{y}\n"),
    )
}

#[test]
fn a_table_with_totals_gives_the_model_and_the_scores_of_one_without() {
    let scratch = Scratch::empty();
    let outcome = |text: &str, flags: &str| {
        let report = scratch.report_of(text, &format!("--target y --valid t {flags}"));
        let scores = scratch.json("pgbm-inspect --model model --input t");
        ((scratch.read("model"), scores), report.contains("totals of other rows are left out"))
    };
    let total = ending(TOWNS, |[count, y]| format!("Total,,{count},{y}\n"));
    let (header, last) = (total.lines().next().unwrap(), total.lines().last().unwrap());
    let expected = outcome(&plain(TOWNS), "").0;
    for text in [
        plain(TOWNS).replace(header, &format!("{header}\n{last}")),
        ending(TOWNS, |[count, y]| format!("\n,Summe,{count},{}\n", y.round())),
        ending(TOWNS, |[count, y]| format!(",,{count},{y}\n")),
        ending(TOWNS, |[count, y]| format!("Итого,,{count},{}\n", y / 48.0)),
        ending(TOWNS, |[count, y]| {
            format!("Sum,,{count},{y}\nAverage,,{},{}\nMax,,10,22.25\n", count / 48.0, y / 48.0)
        }),
        with(TOWNS, |_, [_, y]| format!("Subtotal,,,{y}\n"), |[_, y]| format!("Total,,,{y}\n")),
        with(TOWNS, |_, [count, y]| format!(",,{count},{y}\n"), |_| String::new()),
        subtotalled(),
        total.clone(),
    ] {
        assert!(outcome(&text, "") == (expected.clone(), true), "{text}");
    }
    let unread = with(TOWNS, |town, [_, y]| format!("Total {town},2024-03-31,0,{y}\n"), |_| String::new());
    assert!(outcome(&unread, "--ignore town").0 == outcome(&plain(TOWNS), "--ignore town").0);
}

#[test]
fn true_rows_stay_whatever_they_are_called() {
    let scratch = Scratch::empty();
    let rows_used = |text: &str| {
        scratch.write("t", text);
        scratch.json(&format!("{FIT} --train t --target y --model model"))[0]["rows"].take()
    };
    let stations = ["Total Access", "Average", "Shell", "Total"];
    assert_eq!(rows_used(&plain(stations)), 48);
    assert_eq!(rows_used(&ending(stations, |[count, y]| format!("Total,,{count},{y}\n"))), 48);
    assert_eq!(rows_used(&(plain(TOWNS) + "Total,2024-03-01,5,17.25\n")), 49);
    assert_eq!(rows_used(&(plain(TOWNS) + "Berlin,2024-03-01,5,9000\n")), 49);
    assert_eq!(rows_used(&("shop,y\n".to_owned() + &"Aral,10\nShell,20\nTotal,30\n".repeat(20))), 60);
    assert_eq!(
        rows_used(&ending(stations, |[count, y]| format!("Total,,{count},{y}\nSource: a survey,,,\n"))),
        48
    );
    let doubling = (0..30).map(|step| format!("{0},{0}\n", 1 << step));
    assert_eq!(rows_used(&("x,y\n".to_owned() + &String::from_iter(doubling))), 30);
}

#[test]
fn a_label_that_its_numbers_belie_is_an_error() {
    let scratch = Scratch::empty();
    for (text, words) in [
        (plain(TOWNS) + "Total,,700,9000\n", "t: row 49 is labelled a total"),
        (plain(TOWNS).replacen(",4,", ",max,", 1), "t: row 3 has \"max\" among numbers"),
    ] {
        scratch.write("t", text);
        scratch.refuses(&format!("{FIT} --train t --target y --model model"), words);
    }
}

#[test]
fn a_total_under_a_long_table_is_not_scored() {
    let scratch = Scratch::empty();
    scratch.report_of(&plain(TOWNS), "--target y");
    let row = format!("Ulm,2024-03-01,1,2,{}\n", "x".repeat(1000));
    scratch.write("long", format!("town,day,count,y,note\n{}Total,,6000,12000,\n", row.repeat(6000)));
    scratch.refuses("pgbm-inspect --model model --input long", "long: it has rows that sum up others");
    assert_eq!(scratch.json("sed '$d' long | pgbm-inspect --model model --input -")[0]["rows"], 6000);
}
