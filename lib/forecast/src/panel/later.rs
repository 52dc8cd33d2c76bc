//! Loads a history to forecast from, and what is known of the steps after it, as a model's [`Layout`] has them.

use std::collections::HashMap;

use muster_boost::{Input, Reading};
use muster_collective::Solo;
use muster_table::{Kind, Options, Request, Source};

use super::collect::{Collected, Collector, Wanted};
use super::load::Place;
use super::piece::Piece;
use super::spec::positions;
use super::{Column, Layout, Panel};
use crate::Error;

fn open(input: Input, time: &Column, reading: Reading) -> Result<Source, Error> {
    let options = reading.over(Options { expected_column: Some(&time.name), ..Options::default() });
    let mut source = match input {
        Input::Path(path) => Source::open(&path, &options)?,
        Input::Source(source) => *source,
    };
    let fields = source.fields_in_share(0, 1)?;
    source.set_fields(vec![fields]);
    Ok(source)
}

/// Parses on all threads, while this one sorts the rows of the last batch.
fn collect(source: Source, wanted: &Wanted, reading: Reading) -> Result<Collected, Error> {
    let request = |column: &Column| {
        let kind = if let Kind::Date(order) = column.kind {
            Kind::Date(reading.date_order.or(order))
        } else {
            column.kind
        };
        Ok(Request { column: source.column(&column.name)?, kind })
    };
    let requests: Vec<Request> = wanted.columns().map(request).collect::<Result<_, Error>>()?;
    let (file, share) = (source.file().to_owned(), source.share(0, 1, |own| vec![own])?);
    let (sender, pieces) = std::sync::mpsc::sync_channel(1);
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            share.read_pieces(&requests, &mut |table| _ = sender.send(Piece::of(&table, requests.len())))
        });
        let mut collector = Collector::new(wanted, &file, &Solo);
        pieces.into_iter().try_for_each(|piece| collector.add(piece))?;
        reader.join().expect("reading does not panic")?;
        collector.finish()
    })
}

impl Layout {
    /// The panel of a history, and the columns of each of the lists to `sum_by`: their names, and their places among
    /// each series' labels.
    #[allow(clippy::type_complexity)]
    pub(crate) fn load(
        &self,
        history: Input,
        sum_by: &[String],
        reading: Reading,
    ) -> Result<(Panel, Vec<Vec<(String, usize)>>), Error> {
        let source = open(history, &self.time, reading)?;
        let file = source.file().to_owned();
        let (mut tracked, mut labels) = ([&self.known[..], &self.past].concat(), Vec::new());
        let covariates = Vec::from_iter(0..tracked.len());
        let statics = Vec::from_iter(self.statics.iter().map(|column| {
            let (list, place): (_, fn(usize) -> Place) =
                if column.has_words() { (&mut labels, Place::Label) } else { (&mut tracked, Place::Tracked) };
            list.push(column.clone());
            place(list.len() - 1)
        }));
        let (first_label, mut groupings) = (labels.len(), Vec::new());
        for list in sum_by {
            let mut grouping = Vec::<(String, usize)>::new();
            for name in
                positions(std::slice::from_ref(list), &source)?.into_iter().map(|at| &source.names()[at])
            {
                if labels[first_label..].iter().all(|label| label.name != *name) {
                    labels.push(Column::new(name, Kind::WordOrNa));
                }
                let place = labels[first_label..]
                    .iter()
                    .position(|label| label.name == *name)
                    .expect("it is there now");
                grouping
                    .extend(grouping.iter().all(|(_, other)| *other != place).then(|| (name.clone(), place)));
            }
            groupings.push(grouping);
        }
        let wanted = Wanted {
            time: self.time.clone(),
            target: Some(self.target.clone()),
            keys: self.keys.clone(),
            tracked,
            labels,
        };
        let collected = collect(source, &wanted, reading)?;

        let changing = |key: &[String], column: &Column| Error::NotStatic {
            file: file.clone(),
            series: self.name(key),
            column: column.name.clone(),
        };
        for (change, column) in collected.changes.iter().zip(&wanted.labels) {
            change.as_ref().map_or(Ok(()), |key| Err(changing(key, column)))?;
        }
        for (at, column) in wanted.tracked.iter().enumerate().skip(covariates.len()) {
            collected
                .series
                .iter()
                .find(|raw| raw.constant(at).is_none())
                .map_or(Ok(()), |raw| Err(changing(&raw.key, column)))?;
        }
        let target = || self.target.name.clone();
        let span =
            collected.span(&Solo).ok_or_else(|| Error::NoValues { file: file.clone(), target: target() })?;
        collected.check_times(self, &collected.spacing(&Solo), &file)?;
        let span = span.map(|time| self.calendar.period(time).expect("the times were checked"));
        let series = self.assemble(
            collected,
            &statics,
            &covariates,
            first_label..wanted.labels.len(),
            span[1],
            &file,
        )?;
        let series: Vec<_> = series.into_iter().collect::<Result<_, _>>().map_err(|key: Vec<String>| {
            Error::NoHistory { file: file.clone(), series: self.name(&key), target: target() }
        })?;
        let values = series.iter().map(|own| own.values.len() as u64).sum();
        Ok((Panel { layout: self.clone(), file, count: series.len(), values, series, span }, groupings))
    }
}

impl Panel {
    /// Adds the known columns of the `steps` after its end from a table, and refuses any that are then still lacking.
    /// The table may lack key columns, and its rows then hold for all series that agree in the others.
    pub(crate) fn add_future(
        &mut self,
        future: Option<Input>,
        steps: usize,
        reading: Reading,
    ) -> Result<(), Error> {
        let (layout, end) = (&self.layout, self.span[1]);
        let is_given = future.is_some();
        let mut file = self.file.clone();
        if let Some(future) = future {
            if layout.known.is_empty() {
                return Err(Error::NothingKnown);
            }
            let source = open(future, &layout.time, reading)?;
            file = source.file().to_owned();
            if let Some(column) = layout.known.iter().find(|column| !source.has_column(&column.name)) {
                let first = self.series.iter().map(|series| &series.key).min().expect("there is a series");
                let (series, time) = (layout.name(first), layout.calendar.label(end + 1).to_string());
                return Err(Error::UnknownAhead { file, series, time, column: column.name.clone() });
            }
            let present =
                Vec::from_iter((0..layout.keys.len()).filter(|&at| source.has_column(&layout.keys[at].name)));
            let keys = present.iter().map(|&at| layout.keys[at].clone()).collect();
            let wanted = Wanted {
                time: layout.time.clone(),
                target: None,
                keys,
                tracked: layout.known.clone(),
                labels: Vec::new(),
            };
            let collected = collect(source, &wanted, reading)?;
            let of_future = Layout { keys: wanted.keys.clone(), ..layout.clone() };
            match collected.check_times(&of_future, &collected.spacing(&Solo), &file) {
                // A plan may name far-off days. If one is a slip, the day that was meant is found lacking.
                Ok(()) | Err(Error::StrayTime { .. }) => {}
                Err(error) => return Err(error),
            }
            let by_key: HashMap<&[String], _> =
                collected.series.iter().map(|raw| (&raw.key[..], raw)).collect();
            for (at, (column, words)) in layout.known.iter().zip(&collected.tracked).enumerate() {
                let recode = column.recoder(words);
                for series in &mut self.series {
                    let key = Vec::from_iter(present.iter().map(|&at| series.key[at].clone()));
                    let Some(raw) = by_key.get(&key[..]) else { continue };
                    let cells = &mut series.covariates[at];
                    cells.resize(cells.len().max((end - series.start) as usize + steps + 1), f32::NAN);
                    for (&time, &cell) in raw.times.iter().zip(&raw.tracked[at]) {
                        let ahead = layout
                            .calendar
                            .period(time)
                            .filter(|period| (1..=steps as i64).contains(&(period - end)));
                        ahead
                            .into_iter()
                            .for_each(|period| cells[(period - series.start) as usize] = recode(cell));
                    }
                }
            }
        }
        let lacks = self.series.iter().flat_map(|series| {
            let cells = (end + 1..=end + steps as i64)
                .flat_map(|period| (0..layout.known.len()).map(move |at| (period, at)));
            cells
                .filter(|&(period, at)| series.covariate(at, period).is_nan())
                .map(move |(period, at)| (&series.key, period, at))
        });
        match lacks.min() {
            None => Ok(()),
            Some((.., at)) if !is_given => Err(Error::NoFuture { column: layout.known[at].name.clone() }),
            Some((key, period, at)) => {
                let (series, time) = (layout.name(key), layout.calendar.label(period).to_string());
                Err(Error::UnknownAhead { file, series, time, column: layout.known[at].name.clone() })
            }
        }
    }
}
