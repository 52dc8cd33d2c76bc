//! What must not matter to a forecast: the file's format, the spelling of names, and the rows before it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::columns::FIT;
use crate::scratch::Scratch;

/// Each column's name in three spellings.
const NAMES: [[&str; 3]; 5] = [
    ["größe", "GRÖSSE", "gro\u{308}ße"],
    ["home_town", "Home Town", "home.town"],
    ["day", "Day", " DAY "],
    ["open", "OPEN", "open\u{a0}"],
    ["y", "Y", "y "],
];
const TOWNS: [&str; 4] = ["Köln", "Ulm, \"old\"", "Two\nlines", "a;b"];

type Row = [Value; 5];

/// Any of its features may be missing, with a chance of `gaps`.
fn row(gaps: f64) -> impl Strategy<Value = Row> {
    let cell = move |values: u32| prop::option::weighted(1.0 - gaps, 0..values);
    (cell(400), cell(4), cell(28), cell(2), 0..9_u32).prop_map(|(size, town, day, open, noise)| {
        let y =
            [size.map(|size| size / 40), town, day.map(|day| day / 7), open].iter().flatten().sum::<u32>()
                + noise;
        [
            json!(size.map(|size| f64::from(size) / 4.0)),
            json!(town.map(|town| TOWNS[town as usize])),
            json!(day.map(|day| format!("2024-02-{:02}", day + 1))),
            json!(open.map(|open| open == 1)),
            json!(y),
        ]
    })
}

/// Rows under the names' `spelling`, in delimited text, or without a delimiter in JSON lines that each spell anew.
fn written(rows: &[Row], delimiter: Option<u8>, spelling: usize) -> Vec<u8> {
    let Some(delimiter) = delimiter else {
        let line = |(index, row): (usize, &Row)| {
            let names = NAMES.map(|names| names[spelling * (index + 1) % 3].to_owned());
            let fields = names.into_iter().zip(row.clone()).filter(|(_, cell)| index == 0 || !cell.is_null());
            Value::from(Map::from_iter(fields)).to_string() + "\n"
        };
        return String::from_iter(rows.iter().enumerate().map(line)).into();
    };
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(NAMES.map(|names| names[spelling])).unwrap();
    let text = |cell: &Value| match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if delimiter == b';' => number.to_string().replace('.', ","),
        other => other.to_string(),
    };
    rows.iter().for_each(|row| writer.write_record(row.iter().map(text)).unwrap());
    writer.into_inner().unwrap()
}

fn format() -> impl Strategy<Value = Option<u8>> {
    prop::sample::select(&[None, None, Some(b','), Some(b';'), Some(b'\t'), Some(b'|')][..])
}

fn train(scratch: &Scratch, table: Vec<u8>) -> Vec<u8> {
    scratch.write("t", table);
    scratch.model(&format!("{FIT} --threads 1 --variance leaves --train t --target y"))
}

fn forecasts(scratch: &Scratch, table: Vec<u8>) -> Vec<Value> {
    scratch.write("new", table);
    scratch.json("pgbm-predict --threads 1 --model model --input new")
}

fn tables() -> impl Strategy<Value = (Vec<Row>, Vec<Row>)> {
    let training = prop_oneof![prop::collection::vec(row(0.001), 40), prop::collection::vec(row(0.1), 40)];
    (training, prop::collection::vec(row(0.5), 1..8))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 0, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_format_changes_no_byte_of_a_model((rows, _) in tables(), format in format()) {
        let scratch = Scratch::empty();
        prop_assert!(train(&scratch, written(&rows, format, 0)) == train(&scratch, written(&rows, Some(b','), 0)));
    }

    #[test]
    fn formats_and_spellings_change_no_forecast(
        (rows, later) in tables(), formats in [format(), format()], spellings in [0..3_usize, 0..3_usize],
    ) {
        let scratch = Scratch::empty();
        train(&scratch, written(&rows, Some(b','), 0));
        let expected = forecasts(&scratch, written(&later, Some(b','), 0));
        train(&scratch, written(&rows, formats[0], spellings[0]));
        prop_assert_eq!(forecasts(&scratch, written(&later, formats[1], spellings[1])), expected);
    }

    #[test]
    fn earlier_rows_change_no_forecast((rows, later) in tables(), format in format(), spelling in 0..3_usize) {
        let scratch = Scratch::empty();
        train(&scratch, written(&rows, Some(b','), 0));
        let alone = |row| forecasts(&scratch, written(std::slice::from_ref(row), format, spelling));
        prop_assert_eq!(forecasts(&scratch, written(&later, format, spelling)), Vec::from_iter(later.iter().flat_map(alone)));
    }
}
