//! `pgbm-predict --serve`.

use serde_json::json;

use crate::columns::table;
use crate::scratch::{Scratch, number};

fn with_model() -> Scratch {
    let scratch = Scratch::empty();
    scratch.report_of(
        &table("size,town,y", |row| ["1.5,Ulm,10", "2.5,Ulm,20", "1.5,Bonn,10"][row % 3].to_owned()),
        "--target y",
    );
    scratch
}

#[test]
fn every_line_gets_one_line_whatever_it_holds() {
    let scratch = with_model();
    let long = format!("{{\"town\":\"{}\"}}", "x".repeat(17 << 20));
    let requests: [(&[u8], &str); 13] = [
        (b"{\"id\":1,\"size\":2.5}", ""),
        (b"{\"id\":\"b\",\"size\":\"two\"}", "column \"size\" holds numbers"),
        (b"{\"id\":[3],\"cut", "EOF"),
        (b"", "one JSON object per line"),
        (b"{}", "none of the model's features"),
        (b"{\"id\":6}", "none of the model's features"),
        (b"{\"foo\":1}", "none of the model's features"),
        (b"{\"sise\":2.5,\"town\":\"Ulm\"}", "\"sise\" is meant for it"),
        (b"[1,2]", "not an object"),
        (b"\xff\0\x01", "one JSON object per line"),
        (long.as_bytes(), "longer than the limit"),
        (b"{\"ID\":NaN,\"Size\":2.5,\"town\":\"K\xf6ln\"}\r", ""),
        (b"{\"id\":12345678901234567890,\"size\":2.5}", ""),
    ];
    scratch.write("requests", requests.map(|(request, _)| request).join(&b'\n'));
    let answers = scratch.json("pgbm-predict --model model --serve --keep id <requests");
    assert_eq!(answers.len(), requests.len());
    for (answer, (_, fault)) in answers.iter().zip(requests) {
        match fault {
            "" => assert_eq!(number(answer, "mean").round(), 20.0),
            _ => assert!(answer["error"].as_str().unwrap().contains(fault), "{answer}"),
        }
    }
    let ids = [0, 1, 2, 3, 11, 12].map(|at| answers[at]["id"].clone());
    assert_eq!(json!(ids), json!([1, "b", [3], null, "NaN", 12_345_678_901_234_567_890u64]));
}

#[test]
fn answers_are_those_of_a_table() {
    let scratch = Scratch::empty();
    let table = "$TESTDATA/tables/sales.jsonl";
    scratch.model(&format!("pgbm-fit --train {table} --target sold --n-estimators 10"));
    let predict = "pgbm-predict --model model --explain --density --samples 2";
    let expected = scratch.json(&format!("{predict} --input {table}"));
    assert!(scratch.json(&format!("{predict} --serve <{table}")) == expected);
    let among_bad = scratch.json(&format!("sed 's/$/\\nbad/' {table} | {predict} --serve"));
    assert!(among_bad.iter().step_by(2).eq(&expected));
}

#[test]
fn it_takes_up_a_replaced_model_and_keeps_the_last_if_that_is_damaged() {
    let scratch = with_model();
    let script = r#"set -e; printf 'size,y\n1,7\n2,7\n' | pgbm-fit --train - --target y --model next &>/dev/null
        coproc pgbm-predict --model model --serve 2>err
        ask() { echo '{"size":2.5}' >&"${COPROC[1]}"; read -r answer <&"${COPROC[0]}"; }
        ask; echo "$answer"
        head -c 50 next >model; until grep -q damaged err; do ask; done; echo "$answer"
        rm model; until grep -q 'cannot read' err; do ask; done; echo "$answer"
        old=$answer; mv next model; while [[ $answer == "$old" ]]; do ask; done; echo "$answer"
        pid=$COPROC_PID; exec {COPROC[1]}>&-; wait $pid"#;
    let means = Vec::from_iter(scratch.json(script).iter().map(|answer| number(answer, "mean").round()));
    assert_eq!(means, [20.0, 20.0, 20.0, 7.0]);
}
