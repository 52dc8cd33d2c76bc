//! `pgbm-predict` as a coprocess, which is sent a row only once the last one is answered.

use crate::columns::table;
use crate::scratch::Scratch;

/// The rounded mean of each answer. If an answer waits for more input, this runs into the deadline.
fn converse(scratch: &Scratch, flags: &str, messages: &[&str]) -> Vec<String> {
    let turns: String = messages
        .iter()
        .map(|message| format!("printf '{message}' >&3; read -r answer <&4; echo \"$answer\"; "))
        .collect();
    let start = "set -e; mkfifo in out; pgbm-predict --model model --input -";
    let line =
        format!("{start} {flags} < in > out & exec 3> in 4< out; rm in out; {turns} exec 3>&-; wait $!");
    scratch.exits(0, &line).0.lines().map(str::to_owned).collect()
}

fn means(answers: &[String]) -> Vec<f64> {
    let mean = |answer: &String| serde_json::from_str::<serde_json::Value>(answer).unwrap()["mean"].as_f64();
    answers.iter().map(|answer| mean(answer).unwrap().round()).collect()
}

#[test]
fn answers_each_row_before_the_next_is_written() {
    let scratch = Scratch::empty();
    let rows = table("x,town,y", |row| ["1.5,Ulm,10", "2.5,Ulm,20", ",,10"][row % 3].to_owned());
    scratch.report_of(&rows, "--target y");
    for messages in [
        ["x,town\\n1.5,Ulm\\n", "2.5,Ulm\\n", "1.5,Ulm\\n"],
        ["Title\\r\\ntown;x\\r\\n\"a\\nb\";1,5\\r\\nUlm;2", ",5\\r\\n", "\\r\\nUlm;1\\r\\n"],
        ["x,town\\n,\\n", "2.5,Ulm\\n", "1.5,Ulm\\n"],
        ["{\"x\":1.5}\\n", "{\"town\":\"Ulm\",\"x\":2.5}\\n", "{\"x\":1}\\n"],
    ] {
        assert_eq!(means(&converse(&scratch, "", &messages)), [10.0, 20.0, 10.0], "{messages:?}");
    }
    let answers = converse(&scratch, "--csv --keep x --quantiles 0.5", &["x,town\\n1.5,\\n", "", "2.5,\\n"]);
    assert!(
        answers[0] == "x,mean,sd,q0.5" && answers[1].starts_with("1.5,") && answers[2].starts_with("2.5,")
    );

    scratch.report_of(rows.split_once('\n').unwrap().1, "--target 2 --no-header");
    assert_eq!(means(&converse(&scratch, "", &["2.5,Ulm\\n", "1.5,Ulm\\n"])), [20.0, 10.0]);
}
