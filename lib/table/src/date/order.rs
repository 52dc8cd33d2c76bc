//! Which of its numbers a column of dates starts with, as all of its cells show.

use serde::{Deserialize, Serialize};

use super::Moment;

/// A number that takes this many of the values from 1 to 31 is running through the days of a month.
const MANY_DAYS: u32 = 20;
/// The days on which months start and end, and so those of monthly figures. Each has its bit.
const EDGES_OF_MONTHS: u32 = 1 << 1 | 0b1111 << 28;

/// How to read a date such as `01/02/03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    /// The first of February 2003.
    DayFirst,
    /// The second of January 2003.
    MonthFirst,
    /// The third of February 2001.
    YearFirst,
}

impl DateOrder {
    /// What comes first: `day`, `month` or `year`.
    pub fn first(self) -> &'static str {
        ["day", "month", "year"][self as usize]
    }
}

/// What some dates show of their order. It adds up to the same in any order.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// For each order, the dates that cannot have it.
    against: [u64; 3],
    /// Whether some date has no value until the order is known.
    needs_order: bool,
    has_dashes: bool,
    /// A bit for each value below 32 that the first and the last number took.
    ends: [u32; 2],
}

impl Evidence {
    pub fn count(&mut self, moment: Moment, cells: u64) {
        let Moment::Numbers { readings, ends, is_dashed } = moment else { return };
        self.add(Self {
            against: readings.map(|reading| if reading.is_none() { cells } else { 0 }),
            needs_order: moment.value(None).is_none(),
            has_dashes: is_dashed,
            ends: ends.map(|end| 1_u32.checked_shl(end as u32).unwrap_or(0)),
        });
    }

    pub fn add(&mut self, other: Self) {
        self.against = [0, 1, 2].map(|order| self.against[order] + other.against[order]);
        self.needs_order |= other.needs_order;
        self.has_dashes |= other.has_dashes;
        self.ends = [0, 1].map(|end| self.ends[end] | other.ends[end]);
    }

    /// If dates contradict each other, the order is that of the most, so that an error names one of the others.
    pub fn order(&self) -> Option<DateOrder> {
        let least = self.against.into_iter().min().unwrap_or(0);
        let [day, month, year] = self.against.map(|against| against == least);
        let [first, last] = self.ends;
        if year && (!day && !month || is_day_beside_year(last, first)) {
            return Some(DateOrder::YearFirst);
        }
        // With slashes or dots, a short year is taken to come last unless it plainly does not.
        let is_year_open = year && self.has_dashes && !is_day_beside_year(first, last);
        match (day, month) {
            _ if least == 0 && (is_year_open || day && month) => None,
            (true, _) => Some(DateOrder::DayFirst),
            (false, _) => Some(DateOrder::MonthFirst),
        }
    }

    /// Whether reading each date by itself gave what `order` gives.
    pub fn bears_out(&self, order: Option<DateOrder>) -> bool {
        !self.needs_order
            && order.is_none_or(|order| self.against[order as usize] == 0 && order != DateOrder::YearFirst)
    }
}

fn is_day_beside_year(days: u32, years: u32) -> bool {
    days.count_ones() >= MANY_DAYS.max(2 * years.count_ones())
        && (years == 0 || years & !EDGES_OF_MONTHS != 0)
}
