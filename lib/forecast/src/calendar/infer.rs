//! The calendar that most of a table's times keep to. Those that do not are the table's faults.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Calendar, DAY, civil, month_of, week_of};

/// A distance below the usual one is the step if it makes up one in so many of all, as in series with many gaps.
const REGULAR_ONE_IN: u64 = 10;
/// So many days in a row, none of them at a weekend, are working days.
const FEWEST_WORKING_DAYS: usize = 8;

/// How some series' times lie.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spacing {
    /// How many rows have each time, and how often each distance lies between two of a series.
    times: BTreeMap<i64, u64>,
    distances: BTreeMap<i64, u64>,
}

/// The key with the most counts. Of equals, it is the least.
fn commonest(counts: impl Iterator<Item = (i64, u64)>) -> Option<i64> {
    let mut sums = BTreeMap::<i64, u64>::new();
    counts.for_each(|(key, count)| *sums.entry(key).or_default() += count);
    sums.into_iter().rev().max_by_key(|&(_, count)| count).map(|(key, _)| key)
}

impl Spacing {
    /// Adds the ascending times of so many `series`.
    pub fn add(&mut self, times: &[f64], series: u64) {
        times.iter().for_each(|&time| *self.times.entry(time as i64).or_default() += series);
        let distances =
            times.windows(2).map(|pair| (pair[1] - pair[0]).ceil() as i64).filter(|&distance| distance > 0);
        distances.for_each(|distance| *self.distances.entry(distance).or_default() += series);
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (own, more) in [(&mut self.times, other.times), (&mut self.distances, other.distances)] {
            more.into_iter().for_each(|(key, count)| *own.entry(key).or_default() += count);
        }
        self
    }

    fn usual(&self, of_time: impl Fn(i64) -> i64) -> i64 {
        commonest(self.times.iter().map(|(&time, &count)| (of_time(time), count))).unwrap_or(0)
    }

    /// The step among `distances`: the least that is no exception.
    fn step(distances: impl Iterator<Item = (i64, u64)> + Clone) -> Option<i64> {
        let (usual, total) =
            (commonest(distances.clone())?, distances.clone().map(|(_, count)| count).sum::<u64>());
        let is_regular = |&(distance, count): &(i64, u64)| {
            distance > 0
                && usual % distance == 0
                && (count > 1 || total < 3)
                && count * REGULAR_ONE_IN >= total
        };
        Some(distances.filter(is_regular).map(|(distance, _)| distance).fold(usual, i64::min))
    }

    /// `None` if no series has two times.
    pub fn calendar(&self, are_dates: bool) -> Option<Calendar> {
        let distances = || self.distances.iter().map(|(&distance, &count)| (distance, count));
        let step = Self::step(distances())?;
        let (origin, second) =
            (self.usual(|time| time.rem_euclid(step)), self.usual(|time| time.rem_euclid(DAY)));
        let lacks_weekends = || self.times.keys().all(|&time| week_of(time).1 < 5);
        Some(match step {
            _ if !are_dates => Calendar::Counts { origin, step },
            DAY if self.times.len() >= FEWEST_WORKING_DAYS && lacks_weekends() => {
                Calendar::WorkingDays { second }
            }
            _ if step >= 28 * DAY
                && let Some(months) = self.months(second) =>
            {
                months
            }
            _ => Calendar::Seconds { origin, step },
        })
    }

    /// Months, if most times keep to a day of theirs.
    fn months(&self, second: i64) -> Option<Calendar> {
        const MONTH: f64 = 365.25 / 12.0 * DAY as f64;
        let mut distances = BTreeMap::<i64, u64>::new();
        for (&distance, count) in &self.distances {
            *distances.entry((distance as f64 / MONTH).round() as i64).or_default() += count;
        }
        let step = Self::step(distances.iter().map(|(&months, &count)| (months, count)))?.clamp(1, 12_000);
        let origin = self.usual(|time| month_of(time).rem_euclid(step));
        let days = [self.usual(|time| civil(time).day().into()) as i8, 31];
        let kept = |calendar: &Calendar| {
            self.times.keys().filter(|&&time| calendar.period(time as f64).is_some()).count()
        };
        let best =
            days.map(|day| Calendar::Months { origin, step, day, second }).into_iter().max_by_key(kept)?;
        (2 * kept(&best) > self.times.len()).then_some(best)
    }

    /// Whether all times do, but for their fractions.
    pub fn keeps_to(&self, calendar: Calendar) -> bool {
        self.times.keys().all(|&time| calendar.period(time as f64).is_some())
    }

    /// A time that lies so far from the others that it must be a slip, and by how many steps. All keep to the `calendar`.
    pub fn stray(&self, calendar: Calendar) -> Option<(i64, i64)> {
        let periods = Vec::from_iter(self.times.keys().filter_map(|&time| calendar.period(time as f64)));
        let (before, gap) =
            periods.windows(2).map(|pair| pair[1] - pair[0]).enumerate().max_by_key(|&(_, gap)| gap)?;
        let stray = periods[before + usize::from(2 * (before + 1) >= periods.len())];
        (gap > 5 * periods.len().max(20) as i64).then(|| (calendar.time(stray), gap))
    }
}

#[cfg(test)]
mod tests {
    use jiff::{Span, civil::DateTime, tz::Offset};

    use super::*;

    /// The step of 30 times from `first` on, of which the fourth is left out, and the two that follow them.
    fn continued(first: &str, step: Span, keeps: fn(i64) -> bool) -> String {
        let first: DateTime = first.parse().unwrap();
        let times = (0..)
            .map(|at| Offset::UTC.to_timestamp(first + step * at).unwrap().as_second())
            .filter(|&time| keeps(time));
        let mut times = Vec::from_iter(times.take(30).map(|time| time as f64));
        times.remove(3);
        let mut spacing = Spacing::default();
        spacing.add(&times, 1);
        let calendar = spacing.calendar(true).unwrap();
        let last = times.iter().map(|&time| calendar.period(time).unwrap()).max().unwrap();
        format!(
            "{}: {} {} {}",
            calendar.step_name(),
            calendar.label(last + 1),
            calendar.label(last + 2),
            calendar.seasons(None).short
        )
    }

    #[test]
    fn each_kind_of_step_is_found_and_continued() {
        let span = Span::new();
        for (first, step, expected) in [
            ("2024-01-01T00:05", span.minutes(15), "15 minutes: 2024-01-01T07:35:00 2024-01-01T07:50:00 96"),
            ("2024-01-01T18:00", span.hours(1), "1 hour: 2024-01-03T00:00:00 2024-01-03T01:00:00 24"),
            ("2024-01-30T00:00", span.days(1), "1 day: 2024-02-29 2024-03-01 7"),
            ("1969-12-07T00:00", span.weeks(1), "1 week: 1970-07-05 1970-07-12 52"),
            ("2024-01-01T00:00", span.weeks(4), "4 weeks: 2026-04-20 2026-05-18 13"),
            ("2021-07-31T00:00", span.months(1), "1 month: 2024-01-31 2024-02-29 12"),
            ("2020-02-15T00:00", span.months(3), "1 quarter: 2027-08-15 2027-11-15 4"),
            ("1950-12-31T00:00", span.years(1), "1 year: 1980-12-31 1981-12-31 1"),
        ] {
            assert_eq!(continued(first, step, |_| true), expected);
        }
        let working = continued("2024-01-05T00:00", span.days(1), |time| week_of(time).1 < 5);
        assert_eq!(working, "1 working day: 2024-02-16 2024-02-19 5");
    }
}
