//! Bad input gets exit 2 and one message with its place, and changes nothing.

use crate::scratch::{Scratch, generated, safetensors};

#[test]
fn faults_in_a_table() {
    let scratch = Scratch::new();
    scratch.write("model", "old");
    let mut rows = generated(5, 2);
    rows[3][2] = f64::INFINITY;
    let tensors = safetensors(&rows);
    let cases: [(&[u8], &str); 15] = [
        (b"x,y\n1,2\n\n3\n", "t, line 4: this row has 1 cells, not 2"),
        (b"x,y\r\n\"a\r\nb\",2\r\nc,4,5\r\n", "t, line 4: this row has 3 cells, not 2"),
        (b"x,y\n1,2\n3,many\n", "t, line 3: column \"y\" holds numbers, but this cell is \"many\""),
        (b"x,y\n1,2\n3,-inf\n", "t, line 3: column \"y\" must be finite"),
        (b"x,y\n$1,2\n3+,4\n", "t, line 3: column \"x\" holds numbers, but this cell is \"3+\""),
        (b"x;y\n1.234;2\n5;6\n", "t, line 2: \"1.234\" in column \"x\" depends on which mark"),
        (b"x,y\n1,2\n3,\"4\n5,6\n", "t, line 3: a quote opens here and never closes"),
        (b"x,z\n1,2\n", "t: there is no column \"y\""),
        (b"x,x,y\n1,2,3\n", "more than one column is named \"x\""),
        (b"x,y\n", "t: no row has a value for \"y\""),
        (b"y\n1\n", "t: no column is left to learn from"),
        (b"", "t: it is empty"),
        (b"PK\x03\x04", "t: this is a spreadsheet"),
        (&tensors, "t: y[3] is inf"),
        (&tensors[..tensors.len() - 1], "t: not a whole safetensors file"),
    ];
    for (table, words) in cases {
        scratch.write("t", table);
        scratch.refuses("pgbm-fit --train t --target y --model model", words);
    }
    scratch.refuses(
        "gzip < credit.csv | head -c 9000 > t; pgbm-fit --train t --target y --model model",
        "t: cannot read it",
    );
    assert_eq!(scratch.read("model"), b"old");
    assert!(!scratch.path("model.lock").exists());
}

#[test]
fn faults_in_the_flags_of_a_fit() {
    let scratch = Scratch::new();
    for (flags, words) in [
        ("--model m --target Prize", "there is no column \"Prize\"; did you mean \"Price\"?"),
        ("--model m", "name the column to forecast with --target; choose from: Status"),
        ("--model m --target Price --valid absent.csv", "absent.csv: cannot read it: No such file"),
        ("--model m --target Price --ignore Price", "\"Price\" is the target"),
        ("--model m --target Price --learning-rate nan", "--learning-rate is NaN, but must be above 0"),
        ("--model m --target Price --reg-lambda -1", "--reg-lambda is -1"),
        ("--model m --target Price --max-bin 5000", "--max-bin is 5000, but must be from 3 to 4096"),
        ("--model absent/m --target Price", "absent/m: cannot write there"),
        ("--model credit.csv --target Price", "would replace the input credit.csv"),
    ] {
        scratch.refuses(&format!("pgbm-fit --train credit.csv {flags}"), words);
    }
    assert!(scratch.exits(2, "pgbm-fit --max-leafs 3").1.contains("--max-leaves"));
    assert!(!scratch.path("m").exists());
}

#[test]
fn faults_in_a_prediction() {
    let scratch = Scratch::new();
    let model = scratch.model("pgbm-fit --train credit.csv --target Price --n-estimators 1");
    scratch.write("cut", &model[..model.len() - 1]);
    for (line, words) in [
        ("pgbm-predict --model absent --input credit.csv", "absent: cannot read it"),
        ("pgbm-predict --model cut --input credit.csv", "cut: this model is damaged"),
        ("pgbm-inspect --model credit.csv --input credit.csv", "credit.csv: this is not a model"),
        ("pgbm-predict --model model --input <(sed 1s/Job/Jobs/ credit.csv)", "no column \"Job\""),
        (
            "pgbm-predict --model model --input <(sed 3s/17/old/ credit.csv) --csv",
            "line 3: column \"Seniority\"",
        ),
        ("pgbm-predict --model model --input credit.csv --keep mean", "two fields of that name"),
        ("pgbm-inspect --model model --input <(head -n 1 credit.csv)", "no row has a value"),
    ] {
        scratch.refuses(line, words);
    }
    let (_, stderr) = scratch.exits(2, "pgbm-predict --model model --input credit.csv --quantiles 5,95");
    assert!(stderr.contains("strictly between 0 and 1"), "{stderr}");
}
