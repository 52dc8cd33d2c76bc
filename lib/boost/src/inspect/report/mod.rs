//! A model as one HTML page.

mod charts;

use std::collections::HashMap;

use muster_page::{Cell, Page, short};

use super::dump::{law_name, link_name, variance_name};
use super::{Assessment, Findings, PermutationImportance};
use crate::Model;

fn facts<'a>(page: &mut Page, facts: impl IntoIterator<Item = (&'a str, String)>) {
    page.facts(facts.into_iter().map(|(name, value)| (name.to_owned(), value)));
}

fn percent(share: f64) -> String {
    format!("{}%", short(100.0 * share))
}

impl Model {
    /// One HTML page of it and of the `findings` on a table, which loads nothing from anywhere. If they have no
    /// scores, `hint` stands in their place.
    pub fn report(&self, findings: &Findings, hint: &str) -> String {
        let mut page = Page::new(&format!("Model of {}", self.schema.target));
        let summary = [
            ("Trees", self.trees.len().to_string()),
            ("Leaves", self.trees.iter().map(|tree| tree.leaves.len()).sum::<usize>().to_string()),
            ("Features", self.schema.features.len().to_string()),
            ("Loss", self.history.loss.clone()),
            ("Link", link_name(self.link).to_owned()),
            ("Variance", variance_name(&self.variance).to_owned()),
            ("Distribution", law_name(self.law()).to_owned()),
        ];
        facts(&mut page, summary.into_iter().filter(|(_, value)| !value.is_empty()));
        match &findings.assessment {
            Some(assessment) => scores(&mut page, &findings.omissions.file, assessment),
            None => page.paragraph(hint),
        }
        page.heading("Training");
        match charts::learning_curves(self) {
            curves if curves.is_empty() => page.paragraph("This model holds no record of its training."),
            curves => page.charts(curves),
        }
        self.show_importance(findings.permutation.as_ref(), &mut page);
        page.finish()
    }

    fn show_importance(&self, permutation: Option<&PermutationImportance>, page: &mut Page) {
        let splits = self.split_importance();
        page.heading("Features");
        page.paragraph(if splits.is_count {
            "This model records no gains, so a feature's split importance is its share of the splits."
        } else {
            "A feature's split importance is its share of the gains, each weighed by the rows that it split."
        });
        let shares = splits.ranks.iter().map(|rank| (&*rank.feature, 100.0 * rank.share));
        let permuted = permutation.map(|permutation| {
            let label = if permutation.has_target { "rise in RMSE" } else { "change in the means" };
            let ranks = permutation.ranks.iter().map(|rank| (&*rank.feature, rank.importance));
            charts::bars("Permutation importance", &format!("{label} when shuffled, per cent"), ranks)
        });
        page.charts([charts::bars("Split importance", "per cent", shares)].into_iter().chain(permuted));

        let headings = ["feature", "split importance, %", "splits"].into_iter();
        let headings = headings.chain(permutation.map(|_| "permutation importance, %"));
        let permuted = permutation.iter().flat_map(|permutation| &permutation.ranks);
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
    let levels = assessment.quantiles.iter();
    let pinballs = levels.map(|level| (format!("Pinball at {}", level.level), short(level.pinball)));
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
        let html = model.report(&Findings::default(), "");
        assert!(html.len() < 50_000 && html.contains("&lt;b&gt;"));
        assert!(!html.contains("<b>") && !html.contains("NaN"));
    }
}
