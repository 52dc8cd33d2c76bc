//! Forecasts as JSON lines or CSV.

use std::collections::HashSet;
use std::io::Write;
use std::iter::once;
use std::ops::Range;

use muster_boost::{Forecast, Law};
use muster_cli::exit::Failure;
use rayon::prelude::*;

use crate::Flags;

/// About how many numbers one thread formats at a time.
const TASK_NUMBERS: usize = 1 << 12;
/// Room for a number and its share of the text around it.
const NUMBER_BYTES: usize = 28;
const IN_MEMORY: &str = "writing to memory cannot fail";

/// Consecutive rows, ready to be written.
pub struct Batch<'a> {
    pub first_row: u64,
    pub forecasts: Vec<Forecast>,
    /// Where to take densities, if they are wanted. NaN is a missing cell.
    pub targets: Option<Vec<f64>>,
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
        let density = self.flags.density.then(|| "density".to_owned());
        if self.flags.csv {
            names.extend(self.flags.quantiles.iter().map(|level| format!("q{level}")));
            names.extend(density);
            names.extend((1..=self.flags.samples).map(|sample| format!("sample{sample}")));
        } else {
            names.push("quantiles".to_owned());
            names.extend(density);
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
        let step = TASK_NUMBERS.div_ceil(self.numbers_per_row());
        let tasks: Vec<Range<usize>> =
            (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect();
        for tasks in tasks.chunks(16 * rayon::current_num_threads()) {
            let texts: Vec<Vec<u8>> = tasks.par_iter().map(|rows| self.format(batch, rows.clone())).collect();
            texts.iter().try_for_each(|text| write(text))?;
        }
        Ok(())
    }

    fn format(&self, batch: &Batch, rows: Range<usize>) -> Vec<u8> {
        let mut text = Vec::with_capacity(rows.len() * self.numbers_per_row() * NUMBER_BYTES);
        for row in rows {
            let kept = batch.kept.iter().map(|cells| cells[row]);
            let forecast = batch.forecasts[row];
            let numbers = Numbers {
                forecast,
                quantiles: self.quantiles.iter().map(|quantile| quantile(forecast)),
                density: batch.targets.as_ref().map(|targets| match targets[row] {
                    target if target.is_nan() => f64::NAN,
                    target => self.distribution.density(forecast, target),
                }),
                samples: (self.flags.samples > 0).then(|| {
                    let samples =
                        self.distribution.samples(forecast, self.flags.seed, batch.first_row + row as u64);
                    samples.take(self.flags.samples as usize)
                }),
            };
            if self.flags.csv {
                kept.for_each(|cell| write_csv_cell(cell, &mut text));
                numbers.write_csv(&mut text);
            } else {
                text.push(b'{');
                self.flags
                    .keep
                    .iter()
                    .zip(kept)
                    .for_each(|(name, cell)| write_json_field(name, cell, &mut text));
                numbers.write_json(&mut text);
            }
        }
        text
    }

    fn numbers_per_row(&self) -> usize {
        2 + self.quantiles.len() + usize::from(self.flags.density) + self.flags.samples as usize
    }
}

/// The end of a row's line, after its kept cells.
struct Numbers<Quantiles, Samples> {
    forecast: Forecast,
    quantiles: Quantiles,
    density: Option<f64>,
    samples: Option<Samples>,
}

impl<Quantiles: Iterator<Item = f64>, Samples: Iterator<Item = f64>> Numbers<Quantiles, Samples> {
    fn write_csv(self, text: &mut Vec<u8>) {
        let numbers =
            [self.forecast.mean, self.forecast.sd].into_iter().chain(self.quantiles).chain(self.density);
        write_list(numbers.chain(self.samples.into_iter().flatten()), "", text);
        text.push(b'\n');
    }

    fn write_json(self, text: &mut Vec<u8>) {
        let mut field = |before: &str, numbers: &mut dyn Iterator<Item = f64>, after: &str| {
            text.extend_from_slice(before.as_bytes());
            write_list(numbers, "null", text);
            text.extend_from_slice(after.as_bytes());
        };
        field("\"mean\":", &mut once(self.forecast.mean), "");
        field(",\"sd\":", &mut once(self.forecast.sd), "");
        field(",\"quantiles\":[", &mut { self.quantiles }, "]");
        if let Some(density) = self.density {
            field(",\"density\":", &mut once(density), "");
        }
        if let Some(mut samples) = self.samples {
            field(",\"samples\":[", &mut samples, "]");
        }
        text.extend_from_slice(b"}\n");
    }
}

/// Numbers between commas, with `gap` for any that is not finite.
fn write_list(numbers: impl Iterator<Item = f64>, gap: &str, text: &mut Vec<u8>) {
    let mut digits = zmij::Buffer::new();
    for (index, number) in numbers.enumerate() {
        text.extend((index > 0).then_some(b','));
        text.extend_from_slice(
            if number.is_finite() { digits.format_finite(number) } else { gap }.as_bytes(),
        );
    }
}

fn write_json_field(name: &str, cell: &str, text: &mut Vec<u8>) {
    for (string, mark) in [(name, b':'), (cell, b',')] {
        serde_json::to_writer(&mut *text, string).expect(IN_MEMORY);
        text.push(mark);
    }
}

fn write_csv_cell(cell: &str, text: &mut Vec<u8>) {
    if cell.contains([',', '"', '\n', '\r']) {
        write!(text, "\"{}\",", cell.replace('"', "\"\"")).expect(IN_MEMORY);
    } else {
        write!(text, "{cell},").expect(IN_MEMORY);
    }
}
