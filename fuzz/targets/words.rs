//! What the search reads from a command line or a pipe: parameters, templates, addresses, scores and trial lines.
#![no_main]

use muster_formats::jsonl;
use muster_process::{Values, score};
use muster_search::{Comparison, Space};
use muster_study::{TrialLine, store::Address};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (
        Space::from_shorthand(&Vec::from_iter(text.lines())),
        Address::parse(text),
        text.parse::<Comparison>(),
    );
    let _ = (score::metrics_in(text, "loss"), score::progress_in(text, "loss", None));
    let params = &jsonl::object(serde_json::json!({"lr": 0.5, "amp": true}));
    let _ = Values { params, inactive: &["momentum"], builtins: &[("dir", "here".to_owned())] }
        .job(&[text.into()]);
    for (_, fields) in jsonl::Reader::new(text.as_bytes()).map_while(Result::ok) {
        let _ = TrialLine::new(fields)
            .map(|line| (line.number(), line.attempt(), line.error(), line.inactive().len()));
    }
});
