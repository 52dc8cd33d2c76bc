//! The values of one column in the rows that were parsed together.

/// What stands for a missing cell among small values.
const GAP: u16 = u16::MAX;

pub enum Run {
    Floats(Vec<f64>),
    /// Whole numbers, as the positions of words are.
    Small(Vec<u16>),
    /// All read as missing.
    Dropped,
}

impl Run {
    /// Those of a run that is as it was parsed.
    pub fn into_floats(self) -> Vec<f64> {
        let Self::Floats(values) = self else { unreachable!("only a whole table is shrunk") };
        values
    }

    /// Takes a quarter of the room, if that changes no value.
    pub fn shrink(&mut self) {
        let small = |&value: &f64| {
            let whole = value as u16;
            if value.is_nan() {
                Some(GAP)
            } else {
                (whole < GAP && f64::from(whole).to_bits() == value.to_bits()).then_some(whole)
            }
        };
        if let Self::Floats(values) = self
            && let Some(mut values) = values.iter().map(small).collect::<Option<Vec<_>>>()
        {
            values.shrink_to_fit();
            *self = Self::Small(values);
        }
    }

    #[inline]
    pub fn gather(&self, rows: impl Iterator<Item = usize>, out: &mut [f64]) {
        let pairs = out.iter_mut().zip(rows);
        match self {
            Self::Floats(values) => pairs.for_each(|(value, row)| *value = values[row]),
            Self::Small(values) => pairs.for_each(|(value, row)| {
                *value = if values[row] == GAP { f64::NAN } else { values[row].into() }
            }),
            Self::Dropped => pairs.for_each(|(value, _)| *value = f64::NAN),
        }
    }
}
