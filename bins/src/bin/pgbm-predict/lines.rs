//! Forecasts as JSON lines or CSV.

use std::collections::HashSet;
use std::ops::Range;

use muster::exit::Failure;
use muster_boost::{Forecast, Law};
use rayon::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Flags;

/// About how many numbers one thread formats at a time.
const TASK_NUMBERS: usize = 1 << 15;
const IN_MEMORY: &str = "writing to memory cannot fail";

/// Consecutive rows, ready to be written.
pub struct Batch<'a> {
    pub first_row: u64,
    pub forecasts: Vec<Forecast>,
    /// The cells of each kept column.
    pub kept: Vec<Vec<&'a str>>,
}

pub struct Lines<'a> {
    flags: &'a Flags,
    distribution: Law<'a>,
    quantiles: Vec<Box<dyn Fn(Forecast) -> f64 + Send + Sync + 'a>>,
}

impl<'a> Lines<'a> {
    pub fn new(flags: &'a Flags, distribution: Law<'a>) -> Result<Self, Failure> {
        let quantiles = flags.quantiles.iter().map(|&level| distribution.quantile_function(level));
        let lines = Self { flags, distribution, quantiles: quantiles.collect() };
        let mut taken: HashSet<String> = lines.forecast_names().into_iter().collect();
        match flags.keep.iter().find(|&name| !taken.insert(name.clone())) {
            Some(name) => Err(Failure::bad_input(format!(
                "--keep {name} would give the output two fields of that name; keep it once, or rename the column"
            ))),
            None => Ok(lines),
        }
    }

    fn forecast_names(&self) -> Vec<String> {
        let mut names = vec!["mean".to_owned(), "sd".to_owned()];
        if self.flags.csv {
            names.extend(self.flags.quantiles.iter().map(|level| format!("q{level}")));
            names.extend((1..=self.flags.samples).map(|sample| format!("sample{sample}")));
        } else {
            names.push("quantiles".to_owned());
            names.extend((self.flags.samples > 0).then(|| "samples".to_owned()));
        }
        names
    }

    /// What comes before the first row.
    pub fn header(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        if self.flags.csv {
            let names = self.flags.keep.iter().cloned().chain(self.forecast_names());
            writer.write_record(names).expect(IN_MEMORY);
        }
        writer.into_inner().expect(IN_MEMORY)
    }

    /// Formats a batch on all threads, and hands the text to `write` in order.
    pub fn write(
        &self,
        batch: &Batch,
        mut write: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let rows = batch.forecasts.len();
        let step = TASK_NUMBERS.div_ceil(2 + self.quantiles.len() + self.flags.samples as usize);
        let tasks: Vec<Range<usize>> =
            (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect();
        for tasks in tasks.chunks(4 * rayon::current_num_threads()) {
            let texts: Vec<Vec<u8>> = tasks.par_iter().map(|rows| self.format(batch, rows.clone())).collect();
            texts.iter().try_for_each(|text| write(text))?;
        }
        Ok(())
    }

    fn format(&self, batch: &Batch, rows: Range<usize>) -> Vec<u8> {
        let rows = rows.map(|index| Row { lines: self, batch, index });
        if self.flags.csv {
            let mut writer = csv::Writer::from_writer(Vec::new());
            for row in rows {
                let Forecast { mean, sd } = row.forecast();
                let kept: Vec<String> = row.kept().map(str::to_owned).collect();
                writer.serialize((kept, mean, sd, row.quantiles(), row.samples())).expect(IN_MEMORY);
            }
            return writer.into_inner().expect(IN_MEMORY);
        }
        let mut text = Vec::new();
        for row in rows {
            serde_json::to_writer(&mut text, &row).expect(IN_MEMORY);
            text.push(b'\n');
        }
        text
    }
}

struct Row<'a> {
    lines: &'a Lines<'a>,
    batch: &'a Batch<'a>,
    index: usize,
}

impl Row<'_> {
    fn forecast(&self) -> Forecast {
        self.batch.forecasts[self.index]
    }

    fn kept(&self) -> impl Iterator<Item = &str> {
        self.batch.kept.iter().map(|cells| cells[self.index])
    }

    fn quantiles(&self) -> Vec<f64> {
        self.lines.quantiles.iter().map(|quantile| quantile(self.forecast())).collect()
    }

    fn samples(&self) -> Vec<f64> {
        let (flags, row) = (self.lines.flags, self.batch.first_row + self.index as u64);
        self.lines
            .distribution
            .samples(self.forecast(), flags.seed, row)
            .take(flags.samples as usize)
            .collect()
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        for (name, cell) in self.lines.flags.keep.iter().zip(self.kept()) {
            fields.serialize_entry(name, cell)?;
        }
        fields.serialize_entry("mean", &self.forecast().mean)?;
        fields.serialize_entry("sd", &self.forecast().sd)?;
        fields.serialize_entry("quantiles", &self.quantiles())?;
        if self.lines.flags.samples > 0 {
            fields.serialize_entry("samples", &self.samples())?;
        }
        fields.end()
    }
}
