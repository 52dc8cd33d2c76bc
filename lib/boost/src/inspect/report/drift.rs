//! The report's part on how a table compares with training.

use muster_page::{Axis, Cell, Chart, Ink, Mark, Page, Scale};

use super::{charts, percent};
use crate::{Drift, FeatureDrift};

const PLOTTED_FEATURES: usize = 12;

pub fn show(page: &mut Page, drift: &Drift) {
    let mut features = Vec::from_iter(&drift.features);
    features.sort_by(|one, other| {
        other.drifted.cmp(&one.drifted).then(other.importance.total_cmp(&one.importance))
    });
    page.heading("Drift");
    page.paragraph(match (features[0].drifted, drift.is_harmful) {
        (false, _) => "No feature has drifted from the training table.",
        (true, false) => "Only features that hardly matter to the model have drifted.",
        (true, true) => "Features that matter to the model have drifted.",
    });
    if features[0].drifted {
        let row = |own: &&FeatureDrift| {
            let cells = [
                Cell::Text(own.feature.clone()),
                Cell::Number(100.0 * own.importance),
                Cell::Text(own.reason.clone()),
            ];
            (own.matters.then_some(Ink::Bad), cells.into())
        };
        let headings =
            ["feature", "squared error added by shuffling it, %", "what has changed"].map(str::to_owned);
        page.table(&headings, features.iter().filter(|own| own.drifted).map(row));
    }
    page.charts(features.into_iter().take(PLOTTED_FEATURES).map(distributions));
}

/// Bars for training, and dots for the table.
fn distributions(feature: &FeatureDrift) -> Chart {
    let ink = if feature.drifted { Ink::Bad } else { Ink::Strong };
    let marks = feature.parts.iter().enumerate().flat_map(|(band, &(ref name, [then, now]))| {
        let (y, tip) = (band as f64, format!("{name}: {} in training, {} now", percent(then), percent(now)));
        let bar = Mark::Bar { from: 0.0, to: 100.0 * then, y, ink: Ink::Weak, tip: tip.clone() };
        [bar, Mark::Dot { x: 100.0 * now, y, ink, tip }]
    });
    Chart {
        title: feature.feature.clone(),
        per_row: 3,
        x: charts::linear("per cent of the rows"),
        y: Axis {
            label: String::new(),
            scale: Scale::Bands(feature.parts.iter().map(|(name, _)| name.clone()).collect()),
        },
        marks: marks.collect(),
        legend: vec![(Ink::Weak, "training".to_owned()), (ink, "this table".to_owned())],
    }
}
