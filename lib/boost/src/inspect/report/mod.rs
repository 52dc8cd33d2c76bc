//! A model as one HTML page.

mod charts;

use std::collections::HashMap;

use muster_page::{Cell, Page, short};

use super::dump::{law_name, link_name, variance_name};
use super::{Assessment, PermutationImportance, SplitImportance};
use crate::Model;

/// What a page shows.
pub struct Report<'a> {
    /// The model.
    pub model: &'a Model,
    /// A table's name, and the scores on it from an [`Assessor::with_curve`](super::Assessor::with_curve).
    pub assessment: Option<(&'a str, &'a Assessment)>,
    /// Shown beside the split importance.
    pub permutation: Option<&'a PermutationImportance>,
}

fn facts<'a>(page: &mut Page, facts: impl IntoIterator<Item = (&'a str, String)>) {
    page.facts(facts.into_iter().map(|(name, value)| (name.to_owned(), value)));
}

fn percent(share: f64) -> String {
    format!("{}%", short(100.0 * share))
}

impl Report<'_> {
    /// The page, which loads nothing from anywhere.
    pub fn html(&self) -> String {
        let model = self.model;
        let mut page = Page::new(&format!("Model of {}", model.schema.target));
        let summary = [
            ("Trees", model.trees.len().to_string()),
            ("Leaves", model.trees.iter().map(|tree| tree.leaves.len()).sum::<usize>().to_string()),
            ("Features", model.schema.features.len().to_string()),
            ("Loss", model.history.loss.clone()),
            ("Link", link_name(model.link).to_owned()),
            ("Variance", variance_name(&model.variance).to_owned()),
            ("Distribution", law_name(model.law()).to_owned()),
        ];
        facts(&mut page, summary.into_iter().filter(|(_, value)| !value.is_empty()));
        match self.assessment {
            Some((table, assessment)) => scores(&mut page, table, assessment),
            None => page.paragraph("Give --input a table with the target to see scores and calibration."),
        }
        page.heading("Training");
        match charts::learning_curves(model) {
            curves if curves.is_empty() => page.paragraph("This model holds no record of its training."),
            curves => page.charts(curves),
        }
        self.importance(&mut page);
        page.finish()
    }

    fn importance(&self, page: &mut Page) {
        let splits = SplitImportance::of(self.model);
        page.heading("Features");
        page.paragraph(if splits.is_count {
            "This model records no gains, so a feature's split importance is its share of the splits."
        } else {
            "A feature's split importance is its share of the gains, each weighed by the rows that it split."
        });
        let shares = splits.ranks.iter().map(|rank| (&*rank.feature, 100.0 * rank.share));
        let permuted = self.permutation.map(|permutation| {
            let label = if permutation.has_target { "rise in RMSE" } else { "change in the means" };
            let ranks = permutation.ranks.iter().map(|rank| (&*rank.feature, rank.importance));
            charts::bars("Permutation importance", &format!("{label} when shuffled, per cent"), ranks)
        });
        page.charts([charts::bars("Split importance", "per cent", shares)].into_iter().chain(permuted));

        let headings = ["feature", "split importance, %", "splits"].into_iter();
        let headings = headings.chain(self.permutation.map(|_| "permutation importance, %"));
        let permuted = self.permutation.iter().flat_map(|permutation| &permutation.ranks);
        let permuted: HashMap<&String, f64> = permuted.map(|rank| (&rank.feature, rank.importance)).collect();
        let rows = splits.ranks.iter().map(|rank| {
            let numbers = [100.0 * rank.share, rank.splits as f64]
                .into_iter()
                .chain(permuted.get(&rank.feature).copied());
            (None, [Cell::Text(rank.feature.clone())].into_iter().chain(numbers.map(Cell::Number)).collect())
        });
        page.table(&Vec::from_iter(headings.map(str::to_owned)), rows);
    }
}

fn scores(page: &mut Page, table: &str, assessment: &Assessment) {
    let Assessment { rows, score, .. } = assessment;
    page.heading(&format!("Scores on {table}"));
    let common = [("Rows", rows.to_string()), ("RMSE", short(score.rmse)), ("CRPS", short(score.crps))];
    if let Some(binary) = &assessment.binary {
        let own = [("Log loss", short(binary.log_loss)), ("Accuracy", percent(binary.accuracy))];
        facts(page, common.into_iter().chain(own).chain(binary.auc.map(|auc| ("AUC", short(auc)))));
        page.paragraph("Each dot is about a tenth of the rows. Calibrated chances lie on the diagonal.");
        return page.charts([charts::reliability(&binary.reliability)]);
    }
    let coverage = (format!("Inside the {} interval", percent(assessment.interval)), percent(score.coverage));
    let pinballs = assessment
        .quantiles
        .iter()
        .map(|level| (format!("Pinball at {}", level.level), short(level.pinball)));
    page.facts(
        common.map(|(name, value)| (name.to_owned(), value)).into_iter().chain([coverage]).chain(pinballs),
    );
    page.paragraph(
        "Calibrated quantiles lie on the diagonal. Where targets can equal their quantiles, as counts do, \
         there are two lines, and the diagonal should run between them.",
    );
    page.charts([charts::calibration(&assessment.curve), charts::pinball(&assessment.curve)]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::History;
    use crate::inspect::samples;

    #[test]
    fn a_long_history_is_thinned_and_names_stay_text() {
        let mut model = samples::small();
        let validation = (0..100_000).map(|tree| 1.0 / f64::from(tree)).collect();
        model.history = History { loss: "<b>".into(), metric: "<b>".into(), validation, trees_before: 0 };
        (model.schema.target, model.schema.features[0].name) = ("<b>".into(), "\"><b>".into());
        let html = Report { model: &model, assessment: None, permutation: None }.html();
        assert!(html.len() < 50_000 && html.contains("&lt;b&gt;"));
        assert!(!html.contains("<b>") && !html.contains("NaN"));
    }
}
