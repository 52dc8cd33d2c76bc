//! An outlook as one HTML page.

use muster_page::{Axis, Chart, Ink, Mark, Page, Scale, short};

use crate::baseline::mean;
use crate::outlook::Subject;
use crate::{Backtest, Outlook, Scores, normal};

/// The sums and the series that get a chart, each.
const CHARTS: usize = 8;
/// The past that a chart shows: so many horizons or seasons, within these ends.
const PAST_SHOWN: [usize; 2] = [12, 400];
/// The levels of the fan, from the outside in.
const FAN: [f64; 6] = [0.025, 0.975, 0.1, 0.9, 0.25, 0.75];

fn axis(label: &str) -> Axis {
    Axis { label: label.to_owned(), scale: Scale::Linear }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A line through the points that are known, which is broken where they are not.
fn lines(points: &[(f64, f64)], ink: Ink) -> impl Iterator<Item = Mark> {
    points.split(|(_, y)| y.is_nan()).filter_map(move |run| match *run {
        [] => None,
        [(x, y)] => Some(Mark::Dot { x, y, ink, tip: short(y) }),
        _ => Some(Mark::Line { points: run.to_vec(), ink }),
    })
}

impl Outlook<'_> {
    /// Fan charts of the sums and of the largest series, and the model's backtest. The page loads nothing from anywhere.
    pub fn report(&self) -> String {
        let (layout, [_, end]) = (&self.panel.layout, self.panel.times());
        let mut page = Page::new(&format!("Forecast of {}", layout.target.name));
        let facts = [
            ("Series", self.panel.count.to_string()),
            ("History up to", end.to_string()),
            ("Step", layout.step()),
            ("Steps ahead", self.steps.to_string()),
            ("Trees", self.forecaster.trees().to_string()),
        ];
        page.facts(facts.map(|(name, value)| (name.to_owned(), value)));
        let (series, sums) = self.subjects.split_at(self.panel.count);
        let total = Subject { cells: Vec::new(), members: (0..series.len()).collect() };
        page.paragraph("The line is the mean. The bands hold 50%, 80% and 95% of the outcomes.");
        page.charts([Chart { per_row: 1, ..self.fan(&total) }]);
        for (heading, subjects) in [("sums", sums), ("series", series)] {
            let size = |subject: &Subject| {
                subject.members.iter().map(|&own| mean(self.past(own).map(f64::abs)).max(0.0)).sum::<f64>()
            };
            let mut shown = Vec::from_iter(
                subjects.iter().filter(|own| own.members.len() < series.len()).map(|own| (size(own), own)),
            );
            shown.sort_by(|one, other| other.0.total_cmp(&one.0));
            if !shown.is_empty() {
                page.heading(&format!("The {}{heading}", if shown.len() > CHARTS { "largest " } else { "" }));
                page.charts(shown.into_iter().take(CHARTS).map(|(_, subject)| self.fan(subject)));
            }
        }
        page.heading("Backtest");
        match &self.forecaster.backtest {
            Some(backtest) => self.show_backtest(&mut page, backtest),
            None => page.paragraph(
                "The training table was too short for one, so the intervals are assumed and not measured.",
            ),
        }
        page.finish()
    }

    /// The values of a series that a chart shows.
    fn past(&self, series: usize) -> impl Iterator<Item = f64> {
        let [first, last] = self.panel.span;
        let length =
            (3 * self.steps.max(self.panel.layout.seasons.short)).clamp(PAST_SHOWN[0], PAST_SHOWN[1]) as i64;
        (first.max(last + 1 - length)..=last).map(move |period| self.panel.series[series].value(period))
    }

    fn fan(&self, Subject { cells, members }: &Subject) -> Chart {
        let mut past = Vec::from_iter(self.past(members[0]));
        for &series in &members[1..] {
            let add = |(sum, value): (&mut f64, f64)| {
                *sum = if sum.is_nan() {
                    value
                } else if value.is_nan() {
                    *sum
                } else {
                    *sum + value
                }
            };
            past.iter_mut().zip(self.past(series)).for_each(add);
        }
        let past = Vec::from_iter(
            past.iter().enumerate().map(|(at, &value)| ((at + 1) as f64 - past.len() as f64, value)),
        );
        let points = self.points(members, &FAN.map(normal::score_of), false);
        // A single step would have no width.
        let ends: &[f64] = if points.len() == 1 { &[-0.25, 0.25] } else { &[0.0] };
        let ahead = || {
            points
                .iter()
                .zip(1..)
                .flat_map(|(point, step)| ends.iter().map(move |end| (f64::from(step) + end, point)))
        };
        let band = |at: usize| Mark::Area {
            points: ahead().map(|(x, own)| (x, [own.quantiles[at], own.quantiles[at + 1]])).collect(),
            ink: Ink::Strong,
        };
        let means =
            Mark::Line { points: ahead().map(|(x, point)| (x, point.mean)).collect(), ink: Ink::Strong };
        let names = Vec::from_iter(cells.iter().map(|(column, cell)| format!("{column} {cell}")));
        Chart {
            title: if names.is_empty() { "All series".to_owned() } else { names.join(", ") },
            per_row: 2,
            x: axis(&format!("steps of {} from {}", self.panel.layout.step(), self.panel.times()[1])),
            y: axis(&self.panel.layout.target.name),
            marks: [band(0), band(2), band(4), means].into_iter().chain(lines(&past, Ink::Plain)).collect(),
            legend: vec![(Ink::Plain, "history".to_owned()), (Ink::Strong, "forecast".to_owned())],
        }
    }

    fn show_backtest(&self, page: &mut Page, backtest: &Backtest) {
        let (layout, end, scores) = (&self.panel.layout, self.forecaster.end, backtest.scores);
        page.paragraph(&format!(
            "Trees that had not seen the latest training times forecast them from {} origins. The loss is in units of each series' \
             change from one season to the next.",
            backtest.origins
        ));
        let facts = [
            ("Outcomes", backtest.outcomes.to_string()),
            ("Quantile loss", format!("{:.3}", scores.loss)),
            ("That of seasonal naive", format!("{:.3}", scores.naive_loss)),
            ("Inside the 80% interval", percent(scores.coverage)),
        ];
        page.facts(facts.map(|(name, value)| (name.to_owned(), value)));
        let mut marks = Vec::new();
        for trace in &backtest.traces {
            let of = |field: usize| {
                Vec::from_iter(trace.iter().map(|(period, own)| ((period - end) as f64, own[field])))
            };
            marks.push(Mark::Area {
                points: trace.iter().map(|(period, own)| ((period - end) as f64, [own[2], own[3]])).collect(),
                ink: Ink::Strong,
            });
            marks.extend(lines(&of(1), Ink::Strong).chain(lines(&of(0), Ink::Plain)));
        }
        let total = Chart {
            title: "The total of the series that took part".to_owned(),
            per_row: 1,
            x: axis(&format!("steps of {} from {}", layout.step(), layout.calendar.label(end))),
            y: axis(&layout.target.name),
            marks,
            legend: vec![
                (Ink::Plain, "what came".to_owned()),
                (Ink::Strong, "forecast, with its 80% interval".to_owned()),
            ],
        };
        let by_step = |field: fn(&Scores) -> f64| {
            Vec::from_iter(backtest.by_step.iter().map(|(step, own)| (*step as f64, field(own))))
        };
        let (own, naive, covered) =
            (by_step(|own| own.loss), by_step(|own| own.naive_loss), by_step(|own| 100.0 * own.coverage));
        let loss = Chart {
            title: "Loss by step".to_owned(),
            per_row: 2,
            x: axis("steps ahead"),
            y: axis("quantile loss"),
            marks: lines(&naive, Ink::Weak).chain(lines(&own, Ink::Strong)).collect(),
            legend: vec![(Ink::Strong, "this model".to_owned()), (Ink::Weak, "seasonal naive".to_owned())],
        };
        let ends = vec![(1.0, [70.0, 90.0]), (layout.horizon as f64, [70.0, 90.0])];
        let aim =
            [Mark::Area { points: ends, ink: Ink::Weak }, Mark::LimitY { y: 80.0, label: "aim".to_owned() }];
        let coverage = Chart {
            title: "Coverage by step".to_owned(),
            y: axis("per cent inside"),
            marks: aim.into_iter().chain(lines(&covered, Ink::Strong)).collect(),
            legend: Vec::new(),
            ..loss.clone()
        };
        page.charts([total, loss, coverage]);
    }
}
