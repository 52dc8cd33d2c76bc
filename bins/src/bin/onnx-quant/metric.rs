//! Which metric a study keeps: the one that was asked for or that the labels give, unless any model would pass it.

use std::path::Path;

use muster_cli::exit::Failure;
use muster_formats::spelling;
use muster_quant::report::Report;

const METRICS: [&str; 6] = ["accuracy", "top5", "r2", "agreement", "cosine", "fidelity"];

/// Our name for a metric that needs no command.
pub fn built_in(name: &str) -> Result<&str, Failure> {
    match name {
        // As POT's accuracy checker calls them.
        "accuracy@top1" => Ok("accuracy"),
        "accuracy@top5" => Ok("top5"),
        name if METRICS.contains(&name) => Ok(name),
        name => Err(Failure::bad_input(format!(
            "{name:?} is no built-in metric, and no command gives it; {}",
            spelling::advice(name, METRICS)
        ))),
    }
}

/// The metric for a `model` with this `survey`, of which a share may be lost; and a note, if it stands in for another.
pub fn choose<'a>(
    asked: Option<&'a str>,
    survey: &Report,
    allowed: f64,
    model: &Path,
) -> Result<(&'a str, Option<String>), Failure> {
    if !survey.varies {
        return Err(Failure::bad_input(format!(
            "{}: it gives the same output for every sample, so no loss could be seen; check how the samples were scaled",
            model.display()
        )));
    }
    let has = |name: &str| survey.metrics.contains_key(name);
    let wanted = asked.unwrap_or(if has("r2") { "r2" } else { "accuracy" });
    let Some(blind_spot) = survey.blind_spot(wanted, allowed) else { return Ok((wanted, None)) };
    let lacks_labels = METRICS[..3].contains(&wanted) && !has("accuracy") && !has("r2");
    let reason = if lacks_labels { "the samples have no \"label\"" } else { &blind_spot };
    let other = if survey.classifies { "agreement" } else { "fidelity" };
    Ok((other, Some(format!("{reason}, so {other} with the float model stands in for {wanted}"))))
}
