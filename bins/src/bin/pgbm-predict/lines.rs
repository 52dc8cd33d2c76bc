//! Forecasts as JSON lines or CSV.

use std::collections::HashSet;
use std::io::Write;
use std::iter::once;
use std::ops::Range;

use muster::boosting::failure_of;
use muster_boost::{Explainer, Forecast, Forecasts, Model};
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
    classes: &'a [String],
    /// Each class as a JSON string.
    quoted: Vec<String>,
    explainer: Option<Explainer<'a>>,
    features: Vec<&'a str>,
    /// Each feature as the start of a JSON field.
    feature_keys: Vec<String>,
}

impl<'a> Lines<'a> {
    pub fn new(flags: &'a Flags, model: &'a Model) -> Result<Self, Failure> {
        let quantiles = flags.quantiles.iter().map(|&level| model.law().quantile_function(level));
        let classes = &model.schema.classes;
        let quoted = classes.iter().map(|class| serde_json::json!(class).to_string()).collect();
        let explainer = flags.explain.then(|| model.explainer(flags.common.simd())).transpose();
        let lines = Self {
            flags,
            quantiles: quantiles.collect(),
            classes,
            quoted,
            explainer: explainer.map_err(|error| failure_of(&flags.model, error))?,
            features: model.schema.names().collect(),
            feature_keys: model.schema.names().map(|name| format!("{}:", serde_json::json!(name))).collect(),
        };
        let mut taken: HashSet<String> = lines.forecast_names().into_iter().collect();
        taken.extend(flags.serve.then(|| "error".to_owned()));
        match flags.keep.iter().find(|&name| !taken.insert(name.clone())) {
            Some(name) => Err(Failure::bad_input(format!(
                "--keep {name} would give the output two fields of that name; keep it once, or rename the column"
            ))),
            None => Ok(lines),
        }
    }

    /// More than two classes have none, and their samples are classes.
    fn has_mean(&self) -> bool {
        self.classes.len() <= 2
    }

    fn forecast_names(&self) -> Vec<String> {
        let Flags { csv, density, samples, .. } = *self.flags;
        let names =
            |one: &str, many: Vec<String>| if csv || many.is_empty() { many } else { vec![one.to_owned()] };
        let mut all = Vec::new();
        if self.has_mean() {
            all.extend(["mean", "sd"].map(str::to_owned));
            all.extend(names(
                "quantiles",
                self.flags.quantiles.iter().map(|level| format!("q{level}")).collect(),
            ));
        }
        all.extend(density.then(|| "density".to_owned()));
        all.extend(names("samples", (1..=samples).map(|sample| format!("sample{sample}")).collect()));
        all.extend(self.classes.first().map(|_| "class".to_owned()));
        all.extend(names("probabilities", self.classes.iter().map(|class| format!("p_{class}")).collect()));
        if self.flags.explain {
            let classes = self.classes.iter().map(|class| format!("_{class}"));
            let sums = if self.has_mean() { vec![String::new()] } else { classes.collect() };
            all.extend(names("base", sums.iter().map(|sum| format!("base{sum}")).collect()));
            let pairs = sums.iter().flat_map(|sum| self.features.iter().map(move |feature| (sum, feature)));
            all.extend(names(
                "contributions",
                pairs.map(|(sum, feature)| format!("contribution{sum}_{feature}")).collect(),
            ));
        }
        all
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

    /// Formats a batch on all threads, and hands the text to `write` in order. `kept` has the cells of each column of
    /// `--keep`: their text, or with `--serve` their JSON.
    pub fn write(
        &self,
        batch: &Forecasts,
        kept: &[Vec<&str>],
        mut write: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let rows = batch.rows.len();
        let step = TASK_NUMBERS.div_ceil(self.numbers_per_row());
        let tasks: Vec<Range<usize>> =
            (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect();
        // Explaining sets each tree up once for all rows that it is given.
        for tasks in tasks.chunks(if self.flags.explain { 64 } else { 16 } * rayon::current_num_threads()) {
            let all = tasks[0].start..tasks[tasks.len() - 1].end;
            let contributions =
                self.explainer.as_ref().map_or(Vec::new(), |own| batch.explain(own, all.clone()));
            let width = contributions.len() / all.len();
            let format = |rows: &Range<usize>| {
                self.format(batch, kept, rows.clone(), &contributions[(rows.start - all.start) * width..])
            };
            let texts: Vec<Vec<u8>> = tasks.par_iter().map(format).collect();
            texts.iter().try_for_each(|text| write(text))?;
        }
        Ok(())
    }

    /// The line that answers a bad request of `--serve`, with its `kept` fields.
    pub fn refusal(&self, kept: &[Vec<&str>], fault: &str) -> Vec<u8> {
        let mut text = vec![b'{'];
        self.write_kept(kept, 0, &mut text);
        writeln!(text, "\"error\":{}}}", serde_json::json!(fault)).expect(IN_MEMORY);
        text
    }

    fn write_kept(&self, kept: &[Vec<&str>], row: usize, text: &mut Vec<u8>) {
        for (name, cells) in self.flags.keep.iter().zip(kept) {
            if self.flags.csv {
                write_csv_cell(cells[row], text);
                continue;
            }
            serde_json::to_writer(&mut *text, name).expect(IN_MEMORY);
            text.push(b':');
            match self.flags.serve {
                true => text.extend_from_slice(cells[row].as_bytes()),
                false => serde_json::to_writer(&mut *text, cells[row]).expect(IN_MEMORY),
            }
            text.push(b',');
        }
    }

    /// `contributions` start with those of the first of the `rows`.
    fn format(
        &self,
        batch: &Forecasts,
        kept: &[Vec<&str>],
        rows: Range<usize>,
        mut contributions: &[f64],
    ) -> Vec<u8> {
        let mut text = Vec::with_capacity(rows.len() * self.numbers_per_row() * NUMBER_BYTES);
        for row in rows {
            text.extend((!self.flags.csv).then_some(b'{'));
            self.write_kept(kept, row, &mut text);
            self.write_forecast(batch, row, &mut text);
            if let Some(explainer) = &self.explainer {
                let own =
                    contributions.split_off(..explainer.width()).expect("each row has its contributions");
                self.write_explanation(explainer.base(), own, &mut text);
            }
            // Each field has ended in a comma.
            text.pop();
            text.extend_from_slice(if self.flags.csv { b"\n" } else { b"}\n" });
        }
        text
    }

    fn write_forecast(&self, batch: &Forecasts, row: usize, text: &mut Vec<u8>) {
        let (forecast, gap) = (batch.rows[row], self.gap());
        let (seed, number, samples) =
            (self.flags.seed, batch.first_row + row as u64, self.flags.samples as usize);
        if self.has_mean() {
            self.field("\"mean\":", "", text, |text| write_list(once(forecast.mean), gap, text));
            self.field("\"sd\":", "", text, |text| write_list(once(forecast.sd), gap, text));
            let quantiles = self.quantiles.iter().map(|quantile| quantile(forecast));
            self.field("\"quantiles\":[", "]", text, |text| write_list(quantiles, gap, text));
        }
        if self.flags.density {
            self.field("\"density\":", "", text, |text| write_list(once(batch.density(row)), gap, text));
        }
        if samples > 0 {
            self.field("\"samples\":[", "]", text, |text| match self.has_mean() {
                true => write_list(batch.law.samples(forecast, seed, number).take(samples), gap, text),
                false => self.write_classes(batch.class_samples(row, seed).take(samples), text),
            });
        }
        if !self.classes.is_empty() {
            let (probabilities, likeliest) = batch.classes(row);
            self.field("\"class\":", "", text, |text| self.write_classes(once(likeliest), text));
            self.field("\"probabilities\":{", "}", text, |text| {
                for (name, &probability) in self.quoted.iter().zip(probabilities) {
                    self.field(&format!("{name}:"), "", text, |text| {
                        write_list(once(probability), gap, text)
                    });
                }
                text.pop();
            });
        }
    }

    fn write_explanation(&self, bases: &[f64], contributions: &[f64], text: &mut Vec<u8>) {
        let number = |number: f64, text: &mut Vec<u8>| write_list(once(number), self.gap(), text);
        self.by_class("\"base\":", text, |class, text| number(bases[class], text));
        self.by_class("\"contributions\":", text, |class, text| {
            self.field("{", "}", text, |text| {
                for (key, &part) in
                    self.feature_keys.iter().zip(&contributions[class * self.features.len()..])
                {
                    self.field(key, "", text, |text| number(part, text));
                }
                text.pop();
            });
            text.pop();
        });
    }

    /// A field with what `write` writes of a row's one sum, or with an object of that for each of many classes.
    fn by_class(&self, key: &str, text: &mut Vec<u8>, write: impl Fn(usize, &mut Vec<u8>)) {
        if self.has_mean() {
            return self.field(key, "", text, |text| write(0, text));
        }
        self.field(&format!("{key}{{"), "}", text, |text| {
            for (class, name) in self.quoted.iter().enumerate() {
                self.field(&format!("{name}:"), "", text, |text| write(class, text));
            }
            text.pop();
        });
    }

    /// What stands for a number that is not finite.
    fn gap(&self) -> &'static str {
        if self.flags.csv { "" } else { "null" }
    }

    /// What `write` writes, and a comma. Only JSON has what comes `before` and `after` it.
    fn field(&self, before: &str, after: &str, text: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let [before, after] = if self.flags.csv { [""; 2] } else { [before, after] };
        text.extend_from_slice(before.as_bytes());
        write(text);
        text.extend_from_slice(after.as_bytes());
        text.push(b',');
    }

    /// The names of some classes, between commas.
    fn write_classes(&self, classes: impl Iterator<Item = usize>, text: &mut Vec<u8>) {
        for class in classes {
            match self.flags.csv {
                true => write_csv_cell(&self.classes[class], text),
                false => write!(text, "{},", self.quoted[class]).expect(IN_MEMORY),
            }
        }
        text.pop();
    }

    fn numbers_per_row(&self) -> usize {
        2 + self.quantiles.len()
            + usize::from(self.flags.density)
            + self.flags.samples as usize
            + 2 * self.classes.len()
            + self.explainer.as_ref().map_or(0, Explainer::width)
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

fn write_csv_cell(cell: &str, text: &mut Vec<u8>) {
    if cell.contains([',', '"', '\n', '\r']) {
        write!(text, "\"{}\",", cell.replace('"', "\"\"")).expect(IN_MEMORY);
    } else {
        write!(text, "{cell},").expect(IN_MEMORY);
    }
}
