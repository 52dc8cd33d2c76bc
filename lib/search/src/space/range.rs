//! A numeric parameter, and its map to the unit interval in which samplers work.

use serde_json::Value;

/// Whole numbers up to this size are exact as floats.
pub(super) const LARGEST_EXACT: f64 = 9_007_199_254_740_992.0;

/// Checked bounds: `low <= high`, and `low > 0` on a log scale.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub(super) low: f64,
    pub(super) high: f64,
    pub(super) log: bool,
    /// Always present for integers.
    pub(super) step: Option<f64>,
    pub(super) integer: bool,
}

impl Range {
    /// Whether equal ratios, not equal differences, are equally far apart.
    pub fn is_log(&self) -> bool {
        self.log
    }

    /// How many values there are; `None` for a continuum.
    pub(crate) fn count(&self) -> Option<u64> {
        match self.step {
            _ if self.low == self.high => Some(1),
            // The slack keeps 0.3 / 0.1, which is just under 3, from losing the last value.
            Some(step) if !self.integer => Some(((self.high - self.low) / step + 1e-9) as u64 + 1),
            Some(step) => Some(((self.high - self.low) / step) as u64 + 1),
            None => None,
        }
    }

    /// The value at `index`, counted in steps from `low`.
    pub(super) fn nth(&self, index: u64) -> f64 {
        let step = self.step.unwrap_or(0.0);
        let value = self.low + index as f64 * step;
        if self.integer {
            return value;
        }
        // Three steps of 0.1 must print as 0.3.
        let decimals = |number: f64| number.to_string().split_once('.').map_or(0, |(_, tail)| tail.len());
        let rounded = format!("{value:.*}", decimals(self.low).max(decimals(step))).parse().unwrap_or(value);
        rounded.clamp(self.low, self.high) + 0.0
    }

    /// The ends of the sampled interval, on the parameter's scale. Each step owns a cell around it.
    fn span(&self) -> (f64, f64) {
        let (low, high) = match (self.step, self.count()) {
            (Some(step), Some(count)) => {
                // On a log scale the first cell must stay above 0.
                let margin = if self.log { step.min(self.low) } else { step } / 2.0;
                (self.low - margin, self.low + (count as f64 - 0.5) * step)
            }
            _ => (self.low, self.high),
        };
        if self.log { (low.ln(), high.ln()) } else { (low, high) }
    }

    /// Where `value` lies between 0 and 1.
    pub(crate) fn unit_of(&self, value: f64) -> f64 {
        let (start, end) = self.span();
        let scaled = if self.log { value.ln() } else { value };
        if start < end { ((scaled - start) / (end - start)).clamp(0.0, 1.0) } else { 0.5 }
    }

    fn continuous_at(&self, unit: f64) -> f64 {
        let (start, end) = self.span();
        let scaled = start + unit * (end - start);
        if self.log { scaled.exp() } else { scaled }
    }

    fn index_at(&self, unit: f64, step: f64) -> u64 {
        let index = ((self.continuous_at(unit) - self.low) / step).round() as u64;
        index.min(self.count().unwrap_or(1) - 1)
    }

    /// The allowed value nearest to a position between 0 and 1.
    pub(crate) fn value_at(&self, unit: f64) -> f64 {
        match self.step {
            Some(step) => self.nth(self.index_at(unit, step)),
            None if unit <= 0.0 => self.low,
            None if unit >= 1.0 => self.high,
            None => self.continuous_at(unit).clamp(self.low, self.high),
        }
    }

    /// Moves a position to that of the nearest allowed value.
    pub(crate) fn snap(&self, unit: f64) -> f64 {
        match self.step {
            Some(step) => self.unit_of(self.low + self.index_at(unit, step) as f64 * step),
            None if self.low == self.high => 0.5,
            None => unit.clamp(0.0, 1.0),
        }
    }

    /// The allowed position that lies about `distance` from `unit`, and if there is room at least a step.
    pub(crate) fn moved(&self, unit: f64, distance: f64) -> f64 {
        let reached = self.snap((unit + distance).clamp(0.0, 1.0));
        match self.step {
            Some(step) if reached == unit => {
                let value = self.low + self.index_at(unit, step) as f64 * step + step.copysign(distance);
                self.snap(self.unit_of(value.max(self.low)))
            }
            _ => reached,
        }
    }

    /// Whether `value` is within the bounds, and whole if it must be. It may lie between steps.
    pub(crate) fn contains(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value) && (!self.integer || value.fract() == 0.0)
    }

    /// `value` as JSON, in which an integer has no decimal point.
    pub(crate) fn json(&self, value: f64) -> Value {
        if self.integer { Value::from(value as i64) } else { Value::from(value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_print_as_people_write_them() {
        let range = Range { low: -0.3, high: 0.3, log: false, step: Some(0.1), integer: false };
        let printed: Vec<String> =
            (0..range.count().unwrap()).map(|index| range.nth(index).to_string()).collect();
        assert_eq!(printed, ["-0.3", "-0.2", "-0.1", "0", "0.1", "0.2", "0.3"]);
    }

    #[test]
    fn end_values_get_cells_as_wide_as_the_others() {
        let range = Range { low: 1.0, high: 4.0, log: false, step: Some(1.0), integer: true };
        let values = [0.0, 0.24, 0.26, 0.74, 0.76, 1.0].map(|unit| range.value_at(unit));
        assert_eq!(values, [1.0, 1.0, 2.0, 3.0, 4.0, 4.0]);
    }

    #[test]
    fn a_log_scale_keeps_to_its_steps_and_favours_the_small_ones() {
        for low in [1.0, 8.0] {
            let range = Range { low, high: 1024.0, log: true, step: Some(8.0), integer: true };
            let values = Vec::from_iter((0..=1000).map(|at| range.value_at(f64::from(at) / 1e3)));
            assert!(values.iter().all(|value| (value - low) % 8.0 == 0.0) && values.is_sorted());
            assert!(values[0] == low && values[500] <= 64.0 && values[1000] > 1016.0, "{values:?}");
            let first = range.snap(0.0);
            assert_eq!([-1e-9, 1e-9].map(|by| range.value_at(range.moved(first, by))), [low, low + 8.0]);
        }
    }

    #[test]
    fn the_middle_of_a_log_scale_is_the_geometric_mean() {
        let range = Range { low: 1e-4, high: 1.0, log: true, step: None, integer: false };
        assert!((range.value_at(0.5) - 1e-2).abs() < 1e-15);
    }
}
