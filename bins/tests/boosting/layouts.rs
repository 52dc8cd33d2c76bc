//! Each row of a table is read once and gets its line, however the file lays it out.

use crate::columns::{FIT, table};
use crate::scratch::Scratch;

/// A folder whose model forecasts 10 × `size`, or 50 without one.
fn with_model(flags: &str) -> Scratch {
    let (scratch, sizes) = (Scratch::empty(), ["1,a,10", "2,a,20", "3,b,30", ",,50"]);
    scratch.report_of(&table("size,kind,y", |row| sizes[row % 4].to_owned()), &format!("--target y {flags}"));
    scratch
}

#[test]
fn a_row_of_empty_cells_gets_its_line() {
    let scratch = with_model("--ignore kind");
    for text in [
        "size,kind\n1,a\n,\n\n3,b\n",
        "size,kind\n\"1\",a\n\"\", \n3,b\n",
        "size\n1\n\n3\n",
        "size\n\"1\"\n\n3\n",
    ] {
        for text in [text.to_owned(), text.replace('\n', "\r\n"), text.replace('\n', "\r")] {
            assert_eq!(scratch.rounded_means(&text, ""), [10.0, 50.0, 30.0], "{text:?}");
        }
    }
    assert_eq!(scratch.rounded_means("size\r\n\r\n1\r\n \r\n", ""), [50.0, 10.0, 50.0]);
    for (text, is_noted) in
        [("size,a\n1,a\n\n3,b\n", true), ("{\"size\":1}\n\n{}\n", true), ("size,a\r\n1,a\r\n\r\n", false)]
    {
        scratch.write("new", text);
        let (_, note) = scratch.exits(0, "pgbm-predict --model model --input new");
        assert_eq!(note.contains("such as the one before row 2, are no rows"), is_noted, "{text:?}");
    }
}

#[test]
fn stray_quotes_swallow_no_rows() {
    let scratch = with_model("");
    for (first, second) in [("\"big tv", "\"small tv"), ("\"big tv", "42\""), ("\"", "\"")] {
        scratch.write("t", format!("size,kind,y\n1,a,10\n2,{first},20\n3,b,30\n1,{second},10\n2,a,20\n"));
        for line in
            [&format!("{FIT} --target y --model other --train t"), "pgbm-predict --model model --input t"]
        {
            scratch.refuses(
                line,
                "t, line 3: a stray quote opens here, and would make one cell of the next 2 line(s)",
            );
        }
    }
    let quoted = "size,kind,note\n1,a,\"Main St, 12, left\nUlm, Germany, EU\"\n3,b,5\" pipe\n";
    assert_eq!(scratch.rounded_means(quoted, ""), [10.0, 30.0]);
    let embedded = "size,note,kind\n1,\"1,2,a\n3,4,b\n\",a\n3,\"Main St, 12\nUlm, Germany\",b\n";
    assert_eq!(scratch.rounded_means(embedded, ""), [10.0, 30.0]);
}

#[test]
fn row_names_as_r_writes_them_are_passed_over() {
    let scratch = Scratch::empty();
    let model = |header: &str, name: fn(usize) -> String, delimiter: &str, target: &str| {
        let text =
            table(header, |row| format!("{}\"{}\",{},{}", name(row), ["x", "y"][row % 2], row % 7, row % 5));
        scratch.write("t", text.replace(',', delimiter));
        let model = scratch.model(&format!("{FIT} --train t --target {target}"));
        (model, scratch.json("pgbm-predict --model model --input t"))
    };
    let expected = model("kind,a,y", |_| String::new(), ",", "y");
    for (delimiter, target) in [("\t", "y"), (" ", "y"), (",", "-1")] {
        assert!(
            model("\"kind\",\"a\",\"y\"", |row| format!("\"car {row}\","), delimiter, target) == expected,
            "{delimiter:?}"
        );
    }
    assert!(model("kind,a,y", |row| format!("{row},"), ";", "y") == expected);
    for (text, words) in [
        ("a,y\n0.5,1,2\n1.5,1,2\n2.5,1,2\n", "line 2: this row has 3"),
        ("a,y\n1,2,\n1,2,3\n", "line 3: this row has 3"),
    ] {
        scratch.write("t", text);
        scratch.refuses(&format!("{FIT} --train t --target y --model model"), words);
    }
}

#[test]
fn each_json_line_is_matched_by_itself() {
    let scratch = with_model("");
    let later = "{\"size\":1,\"kind\":\"a\"}\n{\"SIZE\":3,\"Kind \":\"b\"}\n{\"y\":1}\n{\"Size\":3,\"size\":1,\"kind\":\"a\"}\n";
    assert_eq!(scratch.rounded_means(later, ""), [10.0, 30.0, 50.0, 10.0]);
    for (line, words) in [
        ("{\"szie\":3,\"kind\":\"b\"}", "line 2: there is no column \"size\"; if \"szie\" is meant for it"),
        ("{\"area\":3}", "line 2: there is no column \"size\"; this line has \"area\", and none"),
    ] {
        scratch.write("new", format!("{{\"size\":1,\"kind\":\"a\"}}\n{line}\n"));
        scratch.refuses("pgbm-predict --model model --input new", words);
    }
    let report = scratch
        .report_of("{\"size\":1,\"x\":1,\"X\":2,\"y\":1}\n{\"Size\":2,\"X\":3,\"Y\":2}\n", "--target y");
    assert!(report.contains("numbers     size, x, X\n") && !report.contains("left out"), "{report}");
    scratch.refuses(
        "printf 'size,x\\n1,2\\n' | pgbm-predict --model model --input -",
        "fits both \"x\" and \"X\"",
    );
}

#[test]
fn a_name_may_hold_a_comma() {
    let scratch = Scratch::empty();
    let text = "a,b,\"Price, net\",\"a,b\",c,y\n1,2,3,4,5,6\n";
    for (flags, ignored) in [
        ("--ignore 'Price, net'", "Price, net"),
        ("--ignore 'a,Price, net,c'", "a, Price, net, c"),
        ("--ignore '\"Price, net\",b'", "b, Price, net"),
        ("--ignore a --ignore b", "a, b"),
    ] {
        let report = scratch.report_of(text, &format!("--target y {flags}"));
        assert!(report.contains(&format!("  ignored     {ignored}\n")), "{report}");
    }
}

#[test]
fn input_past_a_limit_is_refused_in_a_short_message() {
    let scratch = with_model("");
    let long = |more: usize| "x".repeat((16 << 20) + more - "1,,10".len());
    let fit = format!("{FIT} --target y --model other --train");
    let deep = format!("{{\"size\":1,\"y\":1,\"kind\":{}{}}}\n", "[".repeat(200), "]".repeat(200));
    for (text, words) in [
        (
            format!("size,kind,y\n1,a,10\n1,{},10\n", long(1)),
            "line 3: this row is longer than the limit of 16 MiB",
        ),
        (
            format!("{{\"size\":1,\"y\":1}}\n{{\"kind\":\"{}\"}}\n", long(0)),
            "line 2: this row is longer than the limit",
        ),
        (deep, "line 1: recursion limit exceeded"),
        (
            format!("size,kind,y,{}\n1,a,1,1\n", "n".repeat(1 << 20)),
            "its header does not end within the limit",
        ),
    ] {
        scratch.write("t", text);
        scratch.refuses(&format!("{fit} t"), words);
        scratch.refuses("pgbm-predict --model model --input t --output out", words);
    }
    scratch.refuses(
        &format!("{fit} <(echo size,y; echo 1,1; tr '\\0' 1 < /dev/zero)"),
        "line 3: this row is longer",
    );
    scratch.write("t", format!("size,kind,y\n1,{},10\n", long(0)));
    let (forecast, note) = scratch.exits(0, "pgbm-predict --model model --input t");
    assert!(forecast.lines().count() == 1 && note.len() < 300, "{}", note.len());
}

#[test]
fn no_output_replaces_an_input() {
    let scratch = with_model("");
    let before = [scratch.read("t"), scratch.read("model")];
    for line in [
        "pgbm-predict --model model --input t --output ./t",
        "pgbm-predict --model model --input - --output t < t",
        "pgbm-predict --model model --input t --output model",
        "pgbm-inspect --model model --input - --report t < t",
        "pgbm-inspect --model model --dump model",
        "tensor-cat convert t t --to npy",
    ] {
        scratch.refuses(line, "would replace the input");
    }
    assert!([scratch.read("t"), scratch.read("model")] == before);
}
