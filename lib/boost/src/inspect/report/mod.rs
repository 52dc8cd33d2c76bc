//! A model as one HTML page.

mod charts;
mod drift;
mod effects;

use std::collections::HashMap;

use muster_page::{Cell, Page, short};

use super::dump::{law_name, variance_name};
use super::{Assessment, ClassScore, Findings, PermutationImportance};
use crate::{Choice, Model};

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
            ("Link", self.link_name().to_owned()),
            ("Variance", variance_name(&self.variance).to_owned()),
            ("Distribution", law_name(self.law()).to_owned()),
        ];
        facts(&mut page, summary.into_iter().filter(|(_, value)| !value.is_empty()));
        match (&findings.assessment, &findings.comparison) {
            (Some(assessment), _) => scores(&mut page, &findings.omissions.file, assessment),
            (None, Some(comparison)) => {
                page.paragraph(&format!("On {}, {comparison}.", findings.omissions.file))
            }
            (None, None) => page.paragraph(hint),
        }
        findings.drift.iter().for_each(|found| drift::show(&mut page, found));
        if !findings.explained.is_empty() {
            effects::show(&mut page, self, &findings.explained);
        }
        page.heading("Training");
        choices(&mut page, &self.history.choices);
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
            charts::bars("Permutation importance", &format!("{label} when shuffled, per cent"), "%", ranks)
        });
        page.charts([charts::bars("Split importance", "per cent", "%", shares)].into_iter().chain(permuted));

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

fn choices(page: &mut Page, choices: &[Choice]) {
    if choices.is_empty() {
        return;
    }
    page.paragraph(
        "The fit chose to average these sequences of trees. The curve is that of the first, on its folds.",
    );
    let headings =
        ["shape", "weight", "members", "trees", "rate", "leaves", "loss on the folds"].map(str::to_owned);
    let row = |choice: &Choice| {
        let [members, trees, leaves] =
            [choice.members, choice.n_estimators, choice.max_leaves].map(|count| count as f64);
        let numbers =
            [choice.weight, members, trees, choice.learning_rate, leaves, choice.fold_loss].map(Cell::Number);
        (None, [Cell::Text(choice.shape.name().to_owned())].into_iter().chain(numbers).collect())
    };
    page.table(&headings, choices.iter().map(row));
}

fn confusion(page: &mut Page, classes: &ClassScore) {
    page.paragraph("A row is a true class, and a column the class that was likeliest.");
    let headings = Vec::from_iter([String::new()].into_iter().chain(classes.confusion.keys().cloned()));
    let rows = classes.confusion.iter().map(|(name, row)| {
        let counts =
            classes.confusion.keys().map(|likeliest| Cell::Number(row[likeliest].as_f64().unwrap_or(0.0)));
        (None, [Cell::Text(name.clone())].into_iter().chain(counts).collect())
    });
    page.table(&headings, rows);
}

fn scores(page: &mut Page, table: &str, assessment: &Assessment) {
    page.heading(&format!("Scores on {table}"));
    let errors =
        assessment.score.iter().flat_map(|score| [("RMSE", short(score.rmse)), ("CRPS", short(score.crps))]);
    let common = [("Rows", assessment.rows.to_string())].into_iter().chain(errors);
    if let Some(classes) = &assessment.classes {
        let own = [("Log loss", short(classes.log_loss)), ("Accuracy", percent(classes.accuracy))];
        facts(page, common.chain(own).chain(classes.auc.map(|auc| ("AUC", short(auc)))));
        page.paragraph(
            "Each dot is about a tenth of the probabilities. Calibrated ones lie on the diagonal.",
        );
        page.charts([charts::reliability(&classes.reliability)]);
        return confusion(page, classes);
    }
    let Some(score) = assessment.score else { return };
    let coverage = (format!("Inside the {} interval", percent(assessment.interval)), percent(score.coverage));
    let levels = assessment.quantiles.iter();
    let pinballs = levels.map(|level| (format!("Pinball at {}", level.level), short(level.pinball)));
    page.facts(common.map(|(name, value)| (name.to_owned(), value)).chain([coverage]).chain(pinballs));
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
        model.history =
            History { loss: "<b>".into(), metric: "<b>".into(), validation, ..History::default() };
        (model.schema.target, model.schema.features[0].name) = ("<b>".into(), "\"><b>".into());
        let html = model.report(&Findings::default(), "");
        assert!(html.len() < 50_000 && html.contains("&lt;b&gt;"));
        assert!(!html.contains("<b>") && !html.contains("NaN"));
    }
}
