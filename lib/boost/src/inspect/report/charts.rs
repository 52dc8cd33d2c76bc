//! The report's charts.

use muster_page::{Axis, Chart, Ink, Mark, Scale, short};

use crate::Model;
use crate::inspect::LevelScore;

const MAX_BARS: usize = 20;
const MAX_POINTS: usize = 1000;
/// A line of at most so many points has a dot on each.
const MAX_DOTS: usize = 25;
/// Fewer targets than this share on their quantiles are chance, and get no second line.
const VISIBLE_TIES: f64 = 0.005;

/// A named line.
struct Series {
    name: &'static str,
    ink: Ink,
    points: Vec<(f64, f64)>,
}

impl Series {
    fn new(name: &'static str, ink: Ink, points: impl Iterator<Item = (f64, f64)>) -> Self {
        let all: Vec<(f64, f64)> = points.filter(|(_, y)| y.is_finite()).collect();
        let stride = all.len().div_ceil(MAX_POINTS).max(1);
        let kept = (0..all.len()).filter(|index| index % stride == 0 || index + 1 == all.len());
        Self { name, ink, points: kept.map(|index| all[index]).collect() }
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        let dotted = if self.points.len() <= MAX_DOTS { &self.points[..] } else { &[] };
        let dot = |&(x, y): &(f64, f64)| Mark::Dot {
            x,
            y,
            ink: self.ink,
            tip: format!("{}: {}", short(x), short(y)),
        };
        [Mark::Line { points: self.points.clone(), ink: self.ink }].into_iter().chain(dotted.iter().map(dot))
    }
}

pub fn linear(label: &str) -> Axis {
    Axis { label: label.to_owned(), scale: Scale::Linear }
}

fn lines(title: &str, [x, y]: [&str; 2], series: &[Series]) -> Chart {
    let series = || series.iter().filter(|series| !series.points.is_empty());
    let named = series().filter(|series| !series.name.is_empty());
    Chart {
        title: title.to_owned(),
        per_row: 2,
        x: linear(x),
        y: linear(y),
        marks: series().flat_map(Series::marks).collect(),
        legend: named.map(|series| (series.ink, series.name.to_owned())).collect(),
    }
}

/// Training and validation share a chart if they measure the same.
pub fn learning_curves(model: &Model) -> Vec<Chart> {
    let history = &model.history;
    // The trees of an average do not follow one another.
    let sequence = if history.choices.is_empty() { &model.trees[..] } else { &[] };
    let gradients = (sequence.iter().step_by(model.sums_per_row()).enumerate())
        .filter_map(|(before, tree)| Some((before as f64, tree.growth.as_ref()?.gradient)));
    let metrics = (history.validation.iter().enumerate())
        .map(|(index, &metric)| (history.trees_before as f64 + index as f64 + 1.0, metric));
    let (training, validation) =
        (Series::new("training", Ink::Plain, gradients), Series::new("validation", Ink::Strong, metrics));
    let curve = |title: &str, label: &str, series: &[Series]| {
        let points = || series.iter().flat_map(|series| &series.points);
        points().next()?;
        let kept = history.choices.first().map_or(model.trees(), |choice| choice.n_estimators) as f64;
        let mut chart = lines(title, ["trees", label], series);
        chart.y.scale = Scale::suiting(points().map(|(_, y)| *y));
        if points().any(|(trees, _)| *trees > kept) {
            // A label on the line would lie on the curve's lowest point.
            chart.title += &format!(", with {kept} trees kept");
            chart.marks.push(Mark::LimitX { x: kept, label: String::new() });
        }
        Some(chart)
    };
    if history.loss == "squared" && (history.metric == "rmse" || validation.points.is_empty()) {
        let shared = curve("Learning curve", "rmse", &[training, validation]);
        return Vec::from_iter(shared.map(|chart| Chart { per_row: 1, ..chart }));
    }
    let validation = curve("Learning curve", &history.metric, &[validation]);
    validation.into_iter().chain(curve("Size of the gradients", "root mean square", &[training])).collect()
}

/// With the diagonal from 0 to `end` under its marks.
fn over_diagonal(mut chart: Chart, end: f64) -> Chart {
    chart.marks.insert(0, Mark::Line { points: vec![(0.0, 0.0), (end, end)], ink: Ink::Weak });
    chart.legend.push((Ink::Weak, "calibrated".to_owned()));
    chart
}

pub fn calibration(curve: &[LevelScore]) -> Chart {
    let series = |name, ink, share: fn(&LevelScore) -> f64| {
        Series::new(name, ink, curve.iter().map(|score| (score.level, share(score))))
    };
    let mut shown = vec![series("at or below their quantile", Ink::Plain, |score| score.at_or_below)];
    if curve.iter().any(|score| score.at_or_below - score.below > VISIBLE_TIES) {
        shown.push(series("below it", Ink::Live, |score| score.below));
    }
    over_diagonal(lines("Calibration", ["level of the quantile", "share of the targets"], &shown), 1.0)
}

pub fn pinball(curve: &[LevelScore]) -> Chart {
    let series = Series::new("", Ink::Plain, curve.iter().map(|score| (score.level, score.pinball)));
    lines("Pinball loss", ["level of the quantile", "loss"], &[series])
}

pub fn reliability(groups: &[(f64, f64)]) -> Chart {
    let series = Series::new("observed", Ink::Plain, groups.iter().copied());
    let end = groups.iter().fold(0.0, |end: f64, (chance, share)| end.max(chance.max(*share)));
    over_diagonal(lines("Calibration", ["forecast chance", "share that came true"], &[series]), end)
}

/// The first of some named values, whose tips end in `unit`.
pub fn bars<'a>(title: &str, label: &str, unit: &str, values: impl Iterator<Item = (&'a str, f64)>) -> Chart {
    let bar = |(row, (name, value)): (usize, (&str, f64))| {
        let tip = format!("{name}: {}{unit}", short(value));
        (
            name.to_owned(),
            Mark::Bar { from: value.min(0.0), to: value.max(0.0), y: row as f64, ink: Ink::Plain, tip },
        )
    };
    let (names, marks) = values.take(MAX_BARS).enumerate().map(bar).unzip();
    let y = Axis { label: String::new(), scale: Scale::Bands(names) };
    Chart { title: title.to_owned(), per_row: 2, x: linear(label), y, marks, legend: Vec::new() }
}
