//! A run's lines as Marian words them, for `--log` and `--valid-log`.

use muster::translation::log;
use muster_formats::jsonl::Object;
use muster_nmt::Error;
use muster_nmt::train::Standing;

/// Logs the JSON `line` of an event. A validation's metrics come by [`metric`].
pub fn event(line: &Object) -> Result<(), Error> {
    let number = |field: &str| line.get(field).and_then(|value| value.as_f64()).unwrap_or_default();
    match line["event"].as_str() {
        Some("start") => log::progress("Training started"),
        Some("resumed") => log::progress(format_args!("Training resumed at {}", position(line))),
        Some("update") => log::progress(format_args!(
            "{} : Labels {} : Cost {:.8} : Time {:.2}s : {:.2} words/s : gNorm {:.4} : L.r. {:.4e}",
            position(line),
            line["labels"],
            number("loss"),
            number("seconds"),
            number("labels_per_second"),
            number("gradient_norm"),
            number("learn_rate")
        )),
        Some("done") => log::progress("Training finished"),
        _ => Ok(()),
    }
}

/// Logs one metric of the validation that `line` is of.
pub fn metric(line: &Object, name: &str, standing: &Standing, is_best: bool) -> Result<(), Error> {
    let verdict = match is_best {
        true => "new best".to_owned(),
        false => format!("stalled {} times (last best: {})", standing.stalled, standing.best),
    };
    log::validation(format_args!("{} : {name} : {} : {verdict}", position(line), standing.last))
}

fn position(line: &Object) -> String {
    format!("Ep. {} : Up. {}", line["epoch"], line["update"])
}
