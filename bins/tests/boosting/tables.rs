//! The same table, saved in many ways, gives the same model.

use crate::scratch::{Scratch, csv, generated, safetensors};

const FIT: &str = "pgbm-fit --n-estimators 3 --min-data-in-leaf 1";
const CLEAN: &str = "size,town,price\n1.5,Köln,10.25\n,Bonn,12\n2.25,,9.5\n1250,Köln,30\n4,Ulm,11\n";

#[test]
fn text_as_people_save_it() {
    let scratch = Scratch::new();
    let model = |bytes: &[u8], flags: &str| {
        scratch.write("t", bytes);
        scratch.model(&format!("{FIT} --train t --target price {flags}"))
    };
    let expected = model(CLEAN.as_bytes(), "");
    let each_line =
        |change: &dyn Fn(&str) -> String| CLEAN.lines().map(|line| change(line) + "\n").collect::<String>();
    let german = CLEAN.replace(',', ";").replace('.', ",");
    for text in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        german.replace("1250", "1.250"),
        format!("sep=;\n{german}"),
        CLEAN.replace('\n', "\n\n,,\n"),
        format!("Price,,\nHouses, as of May\n\n{CLEAN}"),
        CLEAN.replace("\n,", "\nNA,").replace(",,", ",null,"),
        each_line(&|line| format!("{line},")),
        each_line(&|line| format!("{},{line}", if line.starts_with("size") { "" } else { "7" })),
        each_line(&|line| format!("\"{}\"", line.replace(',', "\",\"").replace('.', ","))),
    ] {
        assert!(model(text.as_bytes(), "") == expected, "{text}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();
    assert!(model(&utf16, "") == expected && model(&latin1, "") == expected);
    assert!(model(german.replace("1250", "1.250").as_bytes(), "--decimal comma") == expected);

    scratch.write("t", CLEAN);
    assert!(scratch.model(&format!("gzip < t | {FIT} --train - --target PRICE")) == expected);
}

#[test]
fn tensors_give_the_model_of_their_csv() {
    let scratch = Scratch::new();
    let rows = generated(60_000, 4);
    scratch.write("t.csv", csv(&rows));
    scratch.write("t.safetensors", safetensors(&rows));
    let header = "{'descr': '<f8', 'fortran_order': True, 'shape': (60000, 5), }\n";
    let values = (0..5).flat_map(|column| rows.iter().flat_map(move |row| row[column].to_le_bytes()));
    scratch.write(
        "t.npy",
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &Vec::from_iter(values)]
            .concat(),
    );

    let forecasts = |input: &str, flags: &str| {
        scratch.model(&format!("{FIT} --train {input} {flags}"));
        scratch.exits(0, &format!("pgbm-predict --model model --input {input} | cksum"))
    };
    let expected = forecasts("t.csv", "--target y");
    assert_eq!(forecasts("t.npy", "--target x4"), expected);
    assert_eq!(forecasts("t.safetensors", ""), expected);
    scratch.refuses("pgbm-predict --model model --input t.npy", "a column x4 that the training table lacked");
}

#[test]
fn a_stray_word_is_cured_as_its_message_says() {
    let scratch = Scratch::new();
    scratch.write("t.csv", CLEAN.replace("1250", "huge"));
    let fit = format!("{FIT} --train t.csv --target price --model model");
    scratch.refuses(&fit, "t.csv, line 5: column \"size\" holds numbers, but this cell is \"huge\"");
    scratch.refuses(&fit, "--categorical or --ignore");
    assert_eq!(scratch.json(&format!("{fit} --categorical size"))[0]["categorical"][0], "size");
    assert_eq!(scratch.json(&format!("{fit} --ignore size"))[0]["features"], 1);
}
