//! The HTML report, in a real browser.

use serde_json::{Value, json};

use crate::lab::{Lab, X};
use crate::multinode;

/// Opens the study's report, runs `script` in it, and returns that expression's value.
fn in_browser(lab: &Lab, script: &str) -> Value {
    let helpers = "const all = (selector) => Array.from(document.querySelectorAll(selector));
        const texts = (selector) => all(selector).map((element) => element.textContent.trim());
        const sortBy = (name) => all('th button').find((button) => button.textContent === name).click();";
    let probe = format!(
        "<script>{helpers} document.title = 'RESULT' + encodeURIComponent(JSON.stringify({script})) + 'RESULT';</script>"
    );
    lab.one("tpe-study report --output report.html");
    lab.write("probed.html", lab.read("report.html") + &probe);
    // Chromium refuses to run as root inside its sandbox.
    let sandbox = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let browser = "\"$(command -v chromium || command -v chromium-browser || command -v google-chrome)\"";
    let page = lab
        .exits(
            0,
            &format!("{browser} --headless {sandbox} {quiet} --user-data-dir=profile --dump-dom probed.html"),
        )
        .0;
    let decoded = lab
        .exits(0, &format!("printf %b \"{}\"", page.split("RESULT").nth(1).unwrap().replace('%', "\\x")))
        .0;
    serde_json::from_str(&decoded).unwrap()
}

#[test]
fn chromium_shows_every_chart_and_sorts_the_table() {
    let lab = Lab::new();
    multinode::set_up(&lab, "peer", "");
    lab.one(&multinode::line("server"));
    let seen = in_browser(
        &lab,
        "{
          captions: texts('figcaption').filter((caption) => !caption.startsWith('Slice')),
          firstSlice: texts('figcaption').find((caption) => caption.startsWith('Slice')),
          limits: texts('.limit + text'),
          dots: all('figure')[1].querySelectorAll('circle').length,
          isDrawn: all('circle, rect').every((mark) => mark.getBoundingClientRect().width > 0),
          loaded: performance.getEntriesByType('resource').length,
          rising: (sortBy('latency_ms'), texts('td:nth-child(7)').join()),
          falling: (sortBy('latency_ms'), texts('td:nth-child(7)')[0]),
        }",
    );
    let expected = json!({
        "captions": ["History of POT loss", "accuracy against latency_ms", "Importance for POT loss", "Timeline"],
        "firstSlice": "Slice of d", "limits": ["target 5", "target 0.99"], "dots": 16, "isDrawn": true, "loaded": 0,
        "rising": "2,4,4,4,4,6,6,6,6,6,6,8,8,8,8,10", "falling": "10",
    });
    assert_eq!(seen, expected);
}

#[test]
fn chromium_shows_users_text_and_failures_as_text() {
    let lab = Lab::new();
    let markup = "</script></svg></title><img src=x>\"&amp;";
    lab.write("space", json!({markup: {"type": "categorical", "choices": [markup, "plain"]}}));
    lab.write("markup", markup);
    let trial = "sh -c 'cat markup >&2; [ {trial} = 1 ] && echo 1'";
    lab.json(&format!("tpe-suggest --space space --trials 2 --node \"$(cat markup)\" --follow | trial-run -- {trial} | trial-push"));
    let seen = in_browser(
        &lab,
        "[all('img').length, texts('th')[10], ...texts('td:nth-child(3)').slice(0, 2), texts('tr.bad td:nth-child(7)')[0]]",
    );
    // The table of failures comes before that of the trials.
    let error = format!("exit 1: {markup}");
    assert_eq!(seen, json!([0, markup, error, markup, error]));
}

#[test]
fn a_study_without_results_has_a_report_too() {
    let page = Lab::new().exits(0, &format!("tpe-suggest {X} 2 >/dev/null; tpe-study report")).0;
    assert!(
        page.starts_with("<!doctype html>")
            && page.contains("No trial is complete yet")
            && !page.contains("NaN")
    );
}

#[test]
fn the_report_replaces_neither_the_config_nor_the_store() {
    let lab = Lab::new();
    lab.write("c.json", "{}");
    lab.one(&format!("tpe-study init {X} 2"));
    for output in ["./c.json", "store/*/log/0000000000.json"] {
        lab.says(2, &format!("tpe-study report --config c.json -o {output}"), "would replace");
    }
    assert_eq!((lab.read("c.json"), &lab.status()["max_trials"]), ("{}".to_owned(), &json!(2)));
}
