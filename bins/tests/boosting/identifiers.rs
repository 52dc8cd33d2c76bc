//! Columns that only name rows are left out, and no true feature is.

use crate::columns::{FIT, table};
use crate::scratch::{Scratch, generated, number};

/// Rows of `a` and `y`, which follows it with noise, sorted by `y`. The first column rises in uneven steps.
pub fn sorted_by_target(name: &str, rows: &[Vec<f64>], first: usize) -> String {
    let mut rows = Vec::from_iter(rows.iter().map(|row| (row[0], 10.0 * row[0] + 8.0 * row[1])));
    if first == 0 {
        rows.sort_by(|one, other| one.1.total_cmp(&other.1));
    }
    let line = |(index, (a, y)): (usize, &(f64, f64))| {
        format!("{},{a},{y}\n", first + 5 * index + index * index % 5)
    };
    format!("{name},a,y\n") + &String::from_iter(rows.iter().enumerate().map(line))
}

/// The columns that the model of a table ignores.
fn ignored(scratch: &Scratch, text: &str, flags: &str) -> Vec<String> {
    let report = scratch.report_of(text, &format!("--target y {flags}"));
    let ignored: Vec<String> =
        serde_json::from_value(scratch.json("pgbm-inspect --model model --dump")[0]["ignored"].take())
            .unwrap();
    assert_eq!(report.matches("is left out as an identifier").count(), ignored.len(), "{report}");
    ignored
}

/// Noise from 0 to 1.
fn noise(row: usize) -> f64 {
    generated(row + 1, 1)[row][0]
}

#[test]
fn intervals_cover_new_rows_though_an_id_rose_with_the_target() {
    let (scratch, rows) = (Scratch::empty(), generated(1200, 2));
    scratch.write("t", sorted_by_target("id", &rows[..600], 0));
    scratch.write("new", sorted_by_target("id", &rows[600..], 10_000));
    scratch.model("pgbm-fit --train t --target y --threads 1");
    let score = &scratch.json("cut -d, -f2- new | pgbm-inspect --model model --input -")[0];
    assert!((0.84..0.96).contains(&number(score, "coverage")), "{score}");
}

#[test]
fn identifiers_are_left_out_unless_the_user_names_them() {
    let scratch = Scratch::empty();
    let beside = |name: &str, cell: fn(usize) -> String| {
        table(&format!("{name},a,y"), |row| format!("{},{},{}", cell(row), row % 7, noise(row)))
    };
    for (name, text, flag) in [
        ("entry", sorted_by_target("entry", &generated(200, 2), 0), "--numeric"),
        ("n", beside("n", |row| (row + 1).to_string()), "--numeric"),
        ("CustomerID", beside("CustomerID", |row| (row * 7919 % 10_007).to_string()), "--numeric"),
        ("order_no", beside("order_no", |row| (row / 2).to_string()), "--categorical"),
        ("email", beside("email", |row| format!("user{row}@example.org")), "--categorical"),
    ] {
        assert_eq!(ignored(&scratch, &text, ""), [name]);
        assert_eq!(scratch.rounded_means("a\n1\n", "").len(), 1);
        assert_eq!(ignored(&scratch, &text, &format!("{flag} {name}")), [""; 0]);
    }
}

#[test]
fn true_features_stay_though_the_table_is_sorted_by_them() {
    let scratch = Scratch::empty();
    let along = |name: &str, cell: fn(usize) -> String, y: fn(usize) -> f64| {
        table(&format!("{name},a,y"), |row| format!("{},{},{}", cell(row), row % 7, y(row)))
    };
    let trend = |row| row as f64 + 9.0 * noise(row);
    for (text, flags) in [
        (along("rpm", |row| (500 + 9 * row + row % 4).to_string(), trend), ""),
        (along("rpm", |row| (row + 1).to_string(), trend), ""),
        (along("rpm", |row| (3 * row).to_string(), |row| (row * row) as f64), ""),
        (along("rpm", |row| (3 * row).to_string(), |row| (row / 4) as f64), ""),
        (along("season", |row| (1960 + row).to_string(), noise), ""),
        (along("day", |row| row.to_string(), noise), ""),
        (along("seen", |row| format!("2024-01-01 10:{row:02}"), noise), ""),
        (along("shop_id", |row| (row / 10).to_string(), trend), ""),
        (along("rent", |row| (row * 7919 % 10_007).to_string(), noise), ""),
        (along("id", |row| row.to_string(), noise), "--time id"),
        (table("id,y", |row| format!("{row},{}", trend(row))), ""),
    ] {
        assert_eq!(ignored(&scratch, &text, flags), [""; 0], "{text}");
    }
}

#[test]
fn a_table_without_a_header_is_matched_with_or_without_its_identifier() {
    let scratch = Scratch::empty();
    let text = table("", |row| format!("user{row},{},{}.5", row % 2, row % 2 * 10));
    scratch.write("t", text.trim_start());
    assert_eq!(
        scratch.json(&format!("{FIT} --train t --no-header --target 2 --model model"))[0]["features"],
        1
    );
    for later in ["anna,1\n", "1\n"] {
        assert_eq!(scratch.rounded_means(later, ""), [11.0]);
    }
}
