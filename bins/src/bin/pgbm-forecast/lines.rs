//! Tracks as JSON lines or CSV.

use muster_cli::exit::Failure;
use muster_forecast::{Outlook, Time, Track};
use rayon::prelude::*;
use serde::{Serialize, Serializer};

use crate::flags::Flags;

/// About how many numbers are formatted before they are written.
const BATCH_NUMBERS: usize = 1 << 20;
const IN_MEMORY: &str = "writing to memory cannot fail";

/// Names with their values, as an object.
struct Fields<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Fields<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

#[derive(Serialize)]
struct Line<'a, S, C> {
    series: S,
    time: &'a Time,
    step: usize,
    mean: f64,
    sd: f64,
    quantiles: &'a [f64],
    #[serde(skip_serializing_if = "<[f64]>::is_empty")]
    samples: &'a [f64],
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contributions: Option<C>,
}

pub struct Lines<'a> {
    flags: &'a Flags,
    outlook: &'a Outlook<'a>,
    times: Vec<Time>,
    /// The columns that name a track, and those that explain it.
    columns: Vec<String>,
    explained: Vec<String>,
    /// Those of CSV.
    names: Vec<String>,
}

impl<'a> Lines<'a> {
    pub fn new(flags: &'a Flags, outlook: &'a Outlook) -> Result<Self, Failure> {
        let (columns, explained) = (outlook.columns(), outlook.explained());
        let mut names = Vec::from_iter(["time", "step", "mean", "sd"].map(str::to_owned));
        names.extend(flags.quantiles.iter().map(|level| format!("q{level}")));
        names.extend((1..=flags.samples).map(|sample| format!("sample{sample}")));
        if flags.explain {
            names.extend(
                ["base".to_owned()]
                    .into_iter()
                    .chain(explained.iter().map(|name| format!("contribution_{name}"))),
            );
        }
        if let Some(name) = columns.iter().find(|name| flags.csv && names.contains(name)) {
            return Err(Failure::bad_input(format!(
                "--csv would have two columns named {name:?}; leave it out, or rename the column"
            )));
        }
        Ok(Self {
            flags,
            outlook,
            times: outlook.times(),
            names: [&columns[..], &names].concat(),
            columns,
            explained,
        })
    }

    /// Formats on all threads, and hands the text to `write` in order.
    pub fn write(&self, mut write: impl FnMut(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.flags.csv {
            let mut header = csv::Writer::from_writer(Vec::new());
            header.write_record(&self.names).expect(IN_MEMORY);
            write(&header.into_inner().expect(IN_MEMORY))?;
        }
        let batch = (BATCH_NUMBERS / (self.names.len() * self.times.len())).max(rayon::current_num_threads());
        for tracks in Vec::from_iter(0..self.outlook.tracks()).chunks(batch) {
            let format = |&number: &usize| if self.flags.csv { Self::csv } else { Self::json }(self, &self.outlook.track(number));
            write(&tracks.par_iter().map(format).collect::<Vec<_>>().concat())?;
        }
        Ok(())
    }

    fn json(&self, track: &Track) -> Vec<u8> {
        let mut text = Vec::new();
        for ((point, time), step) in track.points.iter().zip(&self.times).zip(1..) {
            let explanation = point.explanation.split_first();
            let line = Line {
                series: Fields(track.series.iter().map(|(name, cell)| (name, cell))),
                time,
                step,
                mean: point.mean,
                sd: point.sd,
                quantiles: &point.quantiles,
                samples: &point.samples,
                base: explanation.map(|(base, _)| *base),
                contributions: explanation.map(|(_, parts)| Fields(self.explained.iter().zip(parts))),
            };
            serde_json::to_writer(&mut text, &line).expect(IN_MEMORY);
            text.push(b'\n');
        }
        text
    }

    /// A sum has empty cells in the columns that it is not summed by.
    fn csv(&self, track: &Track) -> Vec<u8> {
        let cell =
            |column: &String| track.series.iter().find(|(name, _)| name == column).map(|(_, cell)| cell);
        let cells = Vec::from_iter(self.columns.iter().map(cell));
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        for ((point, time), step) in track.points.iter().zip(&self.times).zip(1..) {
            let row = (
                &cells,
                time,
                step,
                point.mean,
                point.sd,
                &point.quantiles,
                &point.samples,
                &point.explanation,
            );
            writer.serialize(row).expect(IN_MEMORY);
        }
        writer.into_inner().expect(IN_MEMORY)
    }
}
