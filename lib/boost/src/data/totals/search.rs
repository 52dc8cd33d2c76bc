//! Tries the sets of rows that may be totals, in turn.

use muster_collective::Collective;
use muster_formats::spelling;
use muster_table::{Kind, Label, Request, Table};

use super::sums::{Match, Sums, TELLING_ROWS, TOWERING};
use super::{LABEL_COLUMNS, amounts, as_amounts, labels};
use crate::Error;

/// How many features are added up beside the target.
const SUMMED_COLUMNS: usize = 16;
/// The most rows under a table, such as its sum, its mean and its count.
const FOOTER_ROWS: usize = 8;
/// How many rows at an end of the table show whether the one at the very end stands out.
const EDGE_ROWS: usize = 64;

/// This rank's rows that sum up others, in order. Their words no longer count in `table`.
///
/// The features come before the `target` among the `requests`. Their numbers are looked at only if the table `is_whole`.
pub fn find(
    table: &mut Table,
    requests: &[Request],
    target: usize,
    is_whole: bool,
    file: &str,
    collective: &dyn Collective,
) -> Result<Vec<u32>, Error> {
    if table.rows() > u32::MAX as usize {
        return Err(Error::TooManyRows { file: file.to_owned(), rows: table.rows() });
    }
    let totals = Search::new(table, requests, target, is_whole, collective).run(requests.len(), file)?;
    table.discount(&totals);
    Ok(totals)
}

/// All ranks make the same calls. Rows are given by their numbers among those of all ranks.
struct Search<'a> {
    table: &'a Table,
    collective: &'a dyn Collective,
    /// The target, and then features of numbers.
    columns: Vec<usize>,
    /// Those in which a blank may stand for a label.
    label_columns: Vec<usize>,
    features: usize,
    first: u64,
    /// Where the table ends, without the footnotes below it.
    rows: u64,
    labels: Vec<Option<Label>>,
    is_taken: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(
        table: &'a Table,
        requests: &[Request],
        target: usize,
        is_whole: bool,
        collective: &'a dyn Collective,
    ) -> Self {
        let holds_numbers = |&column: &usize| {
            matches!(requests[column].kind, Kind::Number | Kind::Finite | Kind::Measured(_) | Kind::Lenient)
        };
        let summed = (0..target).filter(holds_numbers).take(if is_whole { SUMMED_COLUMNS } else { 0 });
        let columns = [target].into_iter().chain(summed).collect();
        let label_columns =
            (0..target.min(LABEL_COLUMNS)).filter(|column| is_whole || !holds_numbers(column)).collect();
        let counts = collective.gather(table.rows() as u64);
        let (first, rows) = (counts[..collective.rank()].iter().sum(), counts.iter().sum());
        let (labels, is_taken) = (labels(table, requests), vec![false; table.rows()]);
        Self { table, collective, columns, label_columns, features: target, first, rows, labels, is_taken }
    }

    /// This rank's rows that are to be left out, of a table that was read with so many `columns`.
    fn run(mut self, columns: usize, file: &str) -> Result<Vec<u32>, Error> {
        self.pass_over_footnotes();
        let footer = self.footer();
        let statistics = self.set_aside_statistics(&footer);
        self.take_sums();
        if !statistics.is_empty() {
            self.settle_statistics(&footer, &statistics);
        }
        self.settle_last_row(&footer, file)?;
        self.refuse_stray_labels(columns, file)?;
        Ok((0..self.table.rows() as u32).filter(|&row| self.is_taken[row as usize]).collect())
    }

    /// The position of a row on this rank, if it is here.
    fn own(&self, row: u64) -> Option<usize> {
        row.checked_sub(self.first).map(|own| own as usize).filter(|&own| own < self.table.rows())
    }

    fn label(&self, row: u64) -> Option<Label> {
        *self.labels.get(self.own(row)?)?
    }

    /// This rank's rows that are still there and for which `holds`.
    fn those(&self, holds: impl Fn(u64) -> bool) -> Vec<usize> {
        (0..self.table.rows()).filter(|&own| !self.is_taken[own] && holds(self.first + own as u64)).collect()
    }

    fn just(&self, row: u64) -> Vec<usize> {
        self.own(row).filter(|&own| !self.is_taken[own]).into_iter().collect()
    }

    fn take(&mut self, part: &[usize]) {
        part.iter().for_each(|&own| self.is_taken[own] = true);
    }

    /// The sums of a column over `part`, which ascends, and over all other rows that are still there.
    fn sums(&self, column: usize, part: &[usize]) -> (Sums, Sums) {
        let mut values = amounts(self.table, column);
        let of_part = Sums::agree(
            part.iter().map(|&own| std::mem::replace(&mut values[own], f64::NAN)),
            self.collective,
        );
        let rest = values
            .into_iter()
            .zip(&self.is_taken)
            .filter(|(_, is_taken)| !**is_taken)
            .map(|(value, _)| value);
        (of_part, Sums::agree(rest, self.collective))
    }

    fn value(&self, column: usize, own: usize) -> f64 {
        let mut value = [0.0];
        self.table.gather(column, &[own as u32], &mut value);
        value[0]
    }

    fn has_target(&self, own: usize) -> bool {
        !self.value(self.columns[0], own).is_nan()
    }

    /// A few last rows that have neither a target nor a label, such as one that names the source.
    fn pass_over_footnotes(&mut self) {
        let counts =
            |&row: &u64| self.label(row).is_some() || self.own(row).is_some_and(|own| self.has_target(own));
        let last = self.collective.gather((0..self.rows).rev().take(FOOTER_ROWS).find(counts));
        self.rows = last.into_iter().flatten().max().map_or(self.rows, |last| last + 1);
    }

    /// The labelled rows at the table's end, the last one first.
    fn footer(&self) -> Vec<(u64, Label)> {
        let last_rows = (0..self.rows).rev().take(FOOTER_ROWS);
        let all = self.collective.gather(Vec::from_iter(last_rows.clone().map(|row| self.label(row))));
        last_rows
            .enumerate()
            .map_while(|(at, row)| Some((row, all.iter().find_map(|rank| rank[at])?)))
            .collect()
    }

    /// Rows such as `Average` would spoil the sums, so they are taken for now, if only the footer has them.
    fn set_aside_statistics(&mut self, footer: &[(u64, Label)]) -> Vec<u64> {
        let rows = Vec::from_iter(
            footer.iter().filter(|(_, label)| *label == Label::Statistic).map(|&(row, _)| row),
        );
        let own = self.labels.iter().filter(|&&label| label == Some(Label::Statistic)).count();
        if self.collective.gather(own).iter().sum::<usize>() > rows.len() {
            return Vec::new();
        }
        rows.iter().for_each(|&row| self.take(&self.just(row)));
        rows
    }

    /// They stay taken if a sum stands among them, or one is the mean.
    fn settle_statistics(&mut self, footer: &[(u64, Label)], statistics: &[u64]) {
        let is_sum = |&(row, label): &(u64, Label)| {
            label > Label::Statistic && self.own(row).is_some_and(|own| self.is_taken[own])
        };
        let is_mean = |&row: &u64| self.is_mean(&Vec::from_iter(self.own(row)), 1);
        if !self.collective.any(footer.iter().any(is_sum)) && !statistics.iter().any(is_mean) {
            let own = Vec::from_iter(statistics.iter().filter_map(|&row| self.own(row)));
            own.into_iter().for_each(|own| self.is_taken[own] = false);
        }
    }

    /// Whether a row holds the means of the target and of half the other columns, and of `fewest` in all.
    fn is_mean(&self, row: &[usize], fewest: usize) -> bool {
        let is_mean = |&column: &usize| {
            let (part, rest) = self.sums(column, row);
            rest.count >= TELLING_ROWS && part.is_mean_of(rest)
        };
        is_mean(&self.columns[0])
            && self.columns.iter().filter(|column| is_mean(column)).count()
                >= fewest.max(self.columns.len().div_ceil(2))
    }

    /// Small sets are tried first, lest a few true rows be taken with a total that dwarfs them.
    fn take_sums(&mut self) {
        let Some(last) = self.rows.checked_sub(1) else { return };
        for edge in [last, 0] {
            let is_labelled = self.collective.any(self.label(edge) > Some(Label::Statistic));
            if (is_labelled || self.stands_out(edge)) && self.adds_up(&self.just(edge), is_labelled) {
                self.take(&self.just(edge));
            }
        }
        if self.collective.any(self.labels.iter().any(|&label| label > Some(Label::Statistic))) {
            let [total, of_part, sure] = [Label::Total, Label::TotalOfPart, Label::Sure].map(Some);
            for labels in [sure..=sure, of_part..=sure, total..=total, total..=sure] {
                let has_label = |row| labels.contains(&self.label(row));
                let with_last = |row| has_label(row) || row == last && self.label(row) >= total;
                let parts = [self.those(has_label), self.those(with_last)];
                let tries = 1 + usize::from(self.collective.any(parts[0] != parts[1]));
                parts[..tries].iter().find(|part| self.adds_up(part, true)).inspect(|part| self.take(part));
            }
        }
        for column in self.label_columns.clone() {
            if self.collective.any(self.table.has_gaps(column)) && self.is_blank_at_peak(column) {
                let values = self.table.values(column);
                let blanks = self.those(|row| values[(row - self.first) as usize].is_nan());
                if self.adds_up(&blanks, false) {
                    self.take(&blanks);
                }
            }
        }
    }

    /// Whether the rows with the largest target have no value in a column, as subtotals would not.
    fn is_blank_at_peak(&self, column: usize) -> bool {
        let targets = amounts(self.table, self.columns[0]);
        let sizes =
            || (0..targets.len()).filter(|&own| !self.is_taken[own]).map(|own| (own, targets[own].abs()));
        let peak = self.collective.gather(sizes().fold(0.0, |most, (_, size)| size.max(most)));
        let peak = peak.into_iter().fold(0.0, f64::max);
        !self.collective.any(sizes().any(|(own, size)| size == peak && !self.value(column, own).is_nan()))
    }

    /// Whether the first or the last row is far larger than those beside it, in the target or in half the
    /// features. This spares most tables any pass over their rows.
    fn stands_out(&self, edge: u64) -> bool {
        let rows = edge.saturating_sub(EDGE_ROWS as u64)..=edge + EDGE_ROWS as u64;
        let own = Vec::from_iter(rows.filter_map(|row| self.own(row)).map(|own| own as u32));
        let sizes = |&column: &usize| {
            let mut values = vec![0.0; own.len()];
            self.table.gather(column, &own, &mut values);
            as_amounts(self.table, column, &mut values);
            let largest = |is_edge: bool| {
                let cells = own
                    .iter()
                    .zip(&values)
                    .filter(|(own, _)| (self.first + u64::from(**own) == edge) == is_edge);
                cells.fold(0.0, |most, (_, value)| value.abs().max(most))
            };
            [largest(true), largest(false)]
        };
        let all = self.collective.gather(Vec::from_iter(self.columns.iter().map(sizes)));
        let largest =
            |column: usize, which: usize| all.iter().fold(0.0, |most, rank| rank[column][which].max(most));
        // Even where signs cancel, a sum grows as the root of the rows.
        let factor = ((self.rows as f64).sqrt() / 32.0).max(1.5);
        let stands_out = |column: usize| largest(column, 0) > factor * largest(column, 1);
        stands_out(0)
            || 2 * (1..self.columns.len()).filter(|&column| stands_out(column)).count()
                >= (self.columns.len() - 1).max(1)
    }

    /// Whether `part` sums up the other rows, beyond what chance could do.
    fn adds_up(&self, part: &[usize], is_labelled: bool) -> bool {
        /// Only so few rows are looked into further if their targets do not add up, as when those are means.
        const FEW: usize = 256;
        let count: usize = self.collective.gather(part.len()).iter().sum();
        if count == 0 {
            return false;
        }
        let target = self.sums(self.columns[0], part);
        if target.0.fit(target.1) == Match::None && (count > FEW || count > 1 && !is_labelled) {
            return false;
        }
        let others = Vec::from_iter(self.columns[1..].iter().map(|&column| self.sums(column, part)));
        let evidence = |&(part, rest): &(Sums, Sums)| part.evidence(rest, is_labelled);
        let fitting = others.iter().filter(|sums| evidence(sums) > 0).count();
        let filled = others.iter().filter(|(part, _)| part.count > 0.0).count();
        (evidence(&target) > 0 || 2 * fitting >= filled)
            && evidence(&target) + others.iter().map(evidence).sum::<u32>() >= 2
    }

    /// A last row that is labelled a total, but is no sum of the others.
    fn settle_last_row(&mut self, footer: &[(u64, Label)], file: &str) -> Result<(), Error> {
        let Some(&(last, label @ (Label::Total | Label::Sure))) = footer.first() else { return Ok(()) };
        let row = self.just(last);
        if !self.collective.any(!row.is_empty()) {
            return Ok(());
        }
        let is_alone = self
            .collective
            .gather(self.those(|row| self.label(row) == Some(label)).len())
            .iter()
            .sum::<usize>()
            == 1;
        let is_among_numbers = (0..=self.features)
            .any(|column| self.table.labels(column).iter().any(|(own, _)| row.contains(own)));
        let (part, rest) = self.sums(self.columns[0], &row);
        if is_alone
            && (label == Label::Sure || self.collective.any(is_among_numbers) || self.is_mean(&row, 2))
        {
            self.take(&row);
        } else if rest.count >= TELLING_ROWS && part.towers(rest, TOWERING) {
            return Err(Error::UnevenTotal { file: file.to_owned(), row: last + 1 });
        }
        Ok(())
    }

    /// A label among numbers or dates is an error like any other word, unless its row is left out anyway.
    fn refuse_stray_labels(&self, columns: usize, file: &str) -> Result<(), Error> {
        let labels = (0..columns)
            .flat_map(|column| self.table.labels(column).iter().map(move |label| (column, label)));
        let strays = labels.filter(|&(column, &(own, _))| {
            !self.is_taken[own] && (column == self.columns[0] || self.has_target(own))
        });
        let own = strays
            .map(|(_, (own, cell))| (self.first + *own as u64 + 1, spelling::excerpt(cell).into_owned()))
            .min();
        match self.collective.gather(own).into_iter().flatten().next() {
            Some((row, cell)) => Err(Error::StrayLabel { file: file.to_owned(), row, cell }),
            None => Ok(()),
        }
    }
}
