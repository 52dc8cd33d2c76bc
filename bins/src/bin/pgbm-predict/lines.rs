//! Forecasts as JSON lines or CSV.

use std::collections::HashSet;
use std::io::Write;
use std::iter::once;
use std::ops::Range;

use muster_boost::{Forecast, Forecasts, Law};
use muster_cli::exit::Failure;
use rayon::prelude::*;

use crate::flags::Flags;

/// About how many numbers one thread formats at a time.
const TASK_NUMBERS: usize = 1 << 12;
/// Room for a number and its share of the text around it.
const NUMBER_BYTES: usize = 28;
const IN_MEMORY: &str = "writing to memory cannot fail";

pub struct Lines<'a> {
    flags: &'a Flags,
    quantiles: Vec<Box<dyn Fn(Forecast) -> f64 + Send + Sync + 'a>>,
}

impl<'a> Lines<'a> {
    pub fn new(flags: &'a Flags, law: Law<'a>) -> Result<Self, Failure> {
        let quantiles = flags.quantiles.iter().map(|&level| law.quantile_function(level));
        let lines = Self { flags, quantiles: quantiles.collect() };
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
        batch: &Forecasts,
        mut write: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let rows = batch.rows.len();
        let kept = batch.kept();
        let step = TASK_NUMBERS.div_ceil(self.numbers_per_row());
        let tasks: Vec<Range<usize>> =
            (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect();
        for tasks in tasks.chunks(16 * rayon::current_num_threads()) {
            let texts: Vec<Vec<u8>> =
                tasks.par_iter().map(|rows| self.format(batch, &kept, rows.clone())).collect();
            texts.iter().try_for_each(|text| write(text))?;
        }
        Ok(())
    }

    fn format(&self, batch: &Forecasts, kept: &[Vec<&str>], rows: Range<usize>) -> Vec<u8> {
        let mut text = Vec::with_capacity(rows.len() * self.numbers_per_row() * NUMBER_BYTES);
        for row in rows {
            let kept = kept.iter().map(|cells| cells[row]);
            let forecast = batch.rows[row];
            let mut quantiles = self.quantiles.iter().map(|quantile| quantile(forecast));
            let density = batch.targets.as_ref().map(|targets| match targets[row] {
                target if target.is_nan() => f64::NAN,
                target => batch.law.density(forecast, target),
            });
            let samples = (self.flags.samples > 0).then(|| {
                let samples = batch.law.samples(forecast, self.flags.seed, batch.first_row + row as u64);
                samples.take(self.flags.samples as usize)
            });
            if self.flags.csv {
                kept.for_each(|cell| write_csv_cell(cell, &mut text));
                let numbers = [forecast.mean, forecast.sd].into_iter().chain(quantiles).chain(density);
                write_list(numbers.chain(samples.into_iter().flatten()), "", &mut text);
            } else {
                text.push(b'{');
                for (name, cell) in self.flags.keep.iter().zip(kept) {
                    write_json_field(name, cell, &mut text);
                }
                let mut field = |before: &str, numbers: &mut dyn Iterator<Item = f64>, after: &str| {
                    text.extend_from_slice(before.as_bytes());
                    write_list(numbers, "null", &mut text);
                    text.extend_from_slice(after.as_bytes());
                };
                field("\"mean\":", &mut once(forecast.mean), "");
                field(",\"sd\":", &mut once(forecast.sd), "");
                field(",\"quantiles\":[", &mut quantiles, "]");
                if let Some(density) = density {
                    field(",\"density\":", &mut once(density), "");
                }
                if let Some(mut samples) = samples {
                    field(",\"samples\":[", &mut samples, "]");
                }
                text.push(b'}');
            }
            text.push(b'\n');
        }
        text
    }

    fn numbers_per_row(&self) -> usize {
        2 + self.quantiles.len() + usize::from(self.flags.density) + self.flags.samples as usize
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
