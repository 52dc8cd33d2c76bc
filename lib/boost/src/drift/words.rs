//! A column's changes as sentences, and its bins by name.

use muster_formats::spelling::excerpt;
use muster_page::short;

use super::profile::{ColumnKind, Counts};
use super::{Change, Column};
use crate::Form;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl Column<'_> {
    fn shown(&self, value: f64) -> String {
        self.feature.shown(value)
    }

    pub(super) fn tell(&self, change: Change) -> String {
        let (then, now) = (&self.then.counts, &self.now.counts);
        match change {
            Change::Gaps => {
                let [now, then] = [now, then].map(Counts::missing_share).map(percent);
                format!("{now} of its cells are missing, against {then} in training")
            }
            Change::NewCategories => {
                let share = percent(self.unknown_share());
                match &self.now.first_unknown {
                    Some(word) => {
                        format!("{share} of its words are new categories, such as {:?}", excerpt(word))
                    }
                    None => format!("{share} of its texts have no word that training had"),
                }
            }
            Change::Range => {
                let ([below, above], [lowest, highest]) = (self.beyond_shares(), self.then.range);
                let side = if below > above { "below" } else { "above" };
                let [lowest, highest] = [lowest, highest].map(|end| self.shown(end));
                let share = percent(below.max(above));
                format!(
                    "{share} of its values lie far {side} those of training, which ran from {lowest} to {highest}"
                )
            }
            Change::Shape => self.tell_shape(),
        }
    }

    /// Names the place where the shapes differ most.
    fn tell_shape(&self) -> String {
        let (kind, counts) = (self.then.kind, self.shape_now());
        let shares = counts.shares(kind).zip(self.then.counts.shares(kind)).enumerate();
        let farthest =
            shares.max_by(|(_, one), (_, other)| (one.0 - one.1).abs().total_cmp(&(other.0 - other.1).abs()));
        let (bin, (now, then)) = farthest.expect("there is a bin");
        let (place, now, then) = match self.then.cuts.get(bin) {
            Some(&cut) if kind != ColumnKind::Categories && self.feature.form != Form::Boolean => {
                match now > then {
                    true => (format!("below {}", self.shown(cut)), now, then),
                    false => (format!("above {}", self.shown(cut)), 1.0 - now, 1.0 - then),
                }
            }
            _ => (self.bin_name(bin), now, then),
        };
        format!("{} of its values are {place}, against {} in training", percent(now), percent(then))
    }

    fn bin_name(&self, bin: usize) -> String {
        let cuts = &self.then.cuts;
        if self.then.kind == ColumnKind::Categories {
            let mut rest = self.feature.all_categories().skip(bin);
            return match (rest.next(), rest.next()) {
                (Some(word), next) if bin < cuts.len() || next.is_none() => format!("{:?}", excerpt(word)),
                _ => "rarer categories".to_owned(),
            };
        }
        match (bin.checked_sub(1).map(|before| cuts[before]), cuts.get(bin)) {
            (None, None) => "present".to_owned(),
            (lower, _) if self.feature.form == Form::Boolean => lower.is_some().to_string(),
            (None, Some(&upper)) => format!("below {}", self.shown(upper)),
            (Some(lower), _) => format!("from {}", self.shown(lower)),
        }
    }

    /// The parts of its cells that either table has, each with its share then and now.
    pub(super) fn parts(&self) -> Vec<(String, [f64; 2])> {
        let (then, now, [below, above]) = (&self.then.counts, &self.now.counts, self.now.beyond);
        let mut parts = vec![("far below training".to_owned(), [0, below])];
        parts.extend((0..then.bins.len()).map(|bin| {
            let beyond =
                if bin == 0 { below } else { 0 } + if bin == self.then.cuts.len() { above } else { 0 };
            (self.bin_name(bin), [then.bins[bin], now.bins[bin].saturating_sub(beyond)])
        }));
        parts.push(("far above training".to_owned(), [0, above]));
        parts.push(("unknown".to_owned(), [then.unknown, now.unknown]));
        parts.push(("missing".to_owned(), [then.missing, now.missing]));
        let shares = |[before, after]: [u64; 2]| [before as f64 / then.cells(), after as f64 / now.cells()];
        parts
            .into_iter()
            .filter(|(_, counts)| *counts != [0; 2])
            .map(|(name, counts)| (name, shares(counts)))
            .collect()
    }
}

impl crate::Feature {
    /// One of its values that is no category, for a reader.
    pub(crate) fn shown(&self, value: f64) -> String {
        match (self.form, jiff::Timestamp::from_second(value as i64)) {
            (Form::Date, Ok(moment)) => moment.strftime("%F").to_string(),
            (Form::Text, _) => format!("{} words", short(value)),
            _ => short(value),
        }
    }
}
