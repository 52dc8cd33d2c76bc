//! The report's part on what each feature adds to the forecasts.

use muster_page::{Axis, Chart, Ink, Mark, Page, Scale, short};

use super::charts;
use crate::data::Observed;
use crate::inspect::effects::Explained;
use crate::random::{Purpose, Stream};
use crate::{Feature, Form, Link, Model};

const PLOTTED_FEATURES: usize = 6;
const NAMED_CATEGORIES: usize = 10;
const YEAR: f64 = 365.2425 * 86_400.0;

pub fn show(page: &mut Page, model: &Model, rows: &[Explained]) {
    let (features, classes) = (&model.schema.features, model.sums_per_row());
    let size =
        |at: usize| rows.iter().map(|row| row.contributions[at].abs() / rows.len() as f64).sum::<f64>();
    // Each feature's mean size, and the class that it moves most.
    let mut ranks = Vec::from_iter((0..features.len()).map(|feature| {
        let sizes = Vec::from_iter((0..classes).map(|class| size(class * features.len() + feature)));
        (feature, sizes.iter().sum::<f64>() / classes as f64, crate::model::Outlook::likeliest(&sizes))
    }));
    ranks.sort_by(|one, other| other.1.total_cmp(&one.1));
    let unit =
        |class: Option<usize>| match (model.link, class.and_then(|class| model.schema.classes.get(class))) {
            (_, Some(name)) => format!("log-odds of {name}"),
            (Link::Logit, None) => "log-odds".to_owned(),
            (Link::Log, None) => format!("logarithm of {}", model.schema.target),
            (Link::Identity, None) => model.schema.target.clone(),
        };
    page.heading("Contributions");
    page.paragraph(&format!(
        "What each feature adds to the forecasts of {} rows of the table, by TreeSHAP. Each dot is a row.",
        rows.len()
    ));
    let sizes = ranks.iter().map(|&(feature, size, _)| (&*features[feature].name, size));
    let bars = charts::bars("Mean size of the contributions", &unit(None), "", sizes);
    page.charts([Chart { per_row: 1, ..bars }]);
    let plot = |&(feature, _, class): &(usize, f64, usize)| {
        let points =
            rows.iter().map(|row| (row.cells[feature], row.contributions[class * features.len() + feature]));
        let label = format!("adds to {}", unit(Some(if classes == 1 { 1 } else { class })));
        dependence(&features[feature], &label, points.collect())
    };
    page.charts(ranks.iter().take(PLOTTED_FEATURES).filter(|(_, size, _)| *size > 0.0).map(plot));
}

fn dependence(feature: &Feature, label: &str, points: Vec<(Observed, f64)>) -> Chart {
    let dot = |x, y, tip| Mark::Dot { x, y, ink: Ink::Plain, tip };
    let mut chart = Chart {
        title: feature.name.clone(),
        per_row: 2,
        x: charts::linear(label),
        y: charts::linear(label),
        marks: Vec::new(),
        legend: Vec::new(),
    };
    if feature.categories.is_some() {
        let named = Vec::from_iter(feature.all_categories().take(NAMED_CATEGORIES).cloned());
        let band =
            |cell: Observed| cell.value().map_or(named.len() + 1, |own| (own as usize).min(named.len()));
        let mut bands = Vec::from_iter(points.iter().map(|&(cell, _)| band(cell)));
        bands.sort_unstable();
        bands.dedup();
        let names = [&named[..], &["other".to_owned(), "missing".to_owned()]].concat();
        let jitter = Stream::new(0, Purpose::Forecast);
        for (&(cell, adds), row) in points.iter().zip(0..) {
            let place = bands.partition_point(|&other| other < band(cell)) as f64;
            chart.marks.push(dot(adds, place + (jitter.uniform(row) - 0.5) / 2.0, short(adds)));
        }
        let scale = Scale::Bands(bands.into_iter().map(|band| names[band].clone()).collect());
        return Chart { y: Axis { label: String::new(), scale }, ..chart };
    }
    let (place, label): (fn(f64) -> f64, _) = match feature.form {
        Form::Date => (|seconds| 1970.0 + seconds / YEAR, "year"),
        Form::Time => (|seconds| seconds / 3600.0, "hours"),
        Form::Text => (|words| words, "words"),
        _ => (|value| value, "value"),
    };
    let valued = || {
        points.iter().filter_map(|&(cell, adds)| Some((cell.value().filter(|own| own.is_finite())?, adds)))
    };
    let tip = |value, adds| format!("{}: {}", feature.shown(value), short(adds));
    chart.marks.extend(valued().map(|(value, adds)| dot(place(value), adds, tip(value, adds))));
    let gaps = Vec::from_iter(points.iter().filter(|(cell, _)| cell.value().is_none()).map(|(_, adds)| adds));
    let mean = gaps.iter().map(|&adds| adds / gaps.len() as f64).sum();
    chart
        .marks
        .extend(gaps.first().map(|_| Mark::LimitY { y: mean, label: "where it is missing".to_owned() }));
    let scale = Scale::suiting(valued().map(|(value, _)| place(value)));
    Chart { x: Axis { label: label.to_owned(), scale }, ..chart }
}
