//! Loads a training table, and finds out what its columns are.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_boost::{Input, RankShare};
use muster_collective::Collective;
use muster_table::{Kind, Request};
use rayon::prelude::*;

use super::collect::{Collected, Collector, Dictionary, Raw, Wanted};
use super::{Column, Layout, Panel, Series, Spec, Trait, hash_of, piece};
use crate::Error;

/// As many as a feature has bins for. Rarer words count as missing.
const MOST_CATEGORIES: usize = 255;
/// Targets have a floor at 0 although one in so many is below it, as returns are among sales.
const NEGATIVE_ONE_IN: u64 = 100;

/// Where a static column's cells are among those that were collected.
#[derive(Clone, Copy)]
pub enum Place {
    Label(usize),
    Tracked(usize),
}

impl Spec {
    /// Loads this rank's series of a training table. All ranks call it together.
    pub fn load(&self, input: impl Into<Input>, collective: &dyn Collective) -> Result<Panel, Error> {
        self.check()?;
        let opened = RankShare::open(input.into(), &self.options(), collective)?;
        let (mut roles, file, is_empty) =
            (self.roles(&opened, collective)?, opened.file.clone(), opened.is_empty_shard);
        let positions =
            roles.names().filter(|_| !is_empty).map(|name| Ok((name.clone(), opened.source.column(name)?)));
        let positions: HashMap<String, usize> = positions.collect::<Result<_, Error>>()?;
        let share = Some((opened.own_rows(collective)?, positions)).filter(|_| !is_empty);
        roles.settle(share.as_ref(), self.reading, collective)?;
        if roles.time.kind == Kind::Time {
            return Err(Error::NoTimes { file, column: roles.time.name });
        }

        let (labels, numbers): (Vec<_>, Vec<_>) = roles.others.into_iter().partition(Column::has_words);
        let (known, tracked) = (roles.known.len(), [roles.known, numbers].concat());
        let wanted = Wanted {
            time: roles.time,
            target: Some(roles.target.clone()),
            keys: roles.keys,
            tracked,
            labels,
        };
        let request =
            |column: &Column| Some(Request { column: share.as_ref()?.1[&column.name], kind: column.kind });
        let (requests, mut collector) = (
            Vec::from_iter(wanted.columns().filter_map(request)),
            Collector::new(&wanted, &file, collective),
        );
        piece::exchange(share.as_ref().map(|(share, _)| (share, &requests[..])), collective, |piece| {
            collector.add(piece)
        })?;
        drop(share);
        let collected = collector.finish()?;

        let no_values = || Error::NoValues { file: file.clone(), target: roles.target.name.clone() };
        let (span, spacing) =
            (collected.span(collective).ok_or_else(no_values)?, collected.spacing(collective));
        let calendar = spacing.calendar(matches!(wanted.time.kind, Kind::Date(_)));
        let calendar = calendar.ok_or_else(|| Error::NoStep { file: file.clone() })?;
        let [values, negative, fractional, above_one] = count_targets(&collected.series, collective);
        let mut layout = Layout {
            target: roles.target,
            time: wanted.time.clone(),
            keys: wanted.keys.clone(),
            statics: Vec::new(),
            known: wanted.tracked[..known].to_vec(),
            past: Vec::new(),
            ignored: roles.ignored,
            horizon: self.horizon,
            absent_is_zero: self.absent_is_zero,
            calendar,
            seasons: calendar.seasons(self.season),
            is_whole: fractional == 0,
            has_floor: negative * NEGATIVE_ONE_IN < values,
            is_share: negative + above_one == 0 && (fractional == 0 || values >= 1000),
        };
        let (statics, covariates) = layout.sort_columns(&wanted, &collected, collective);
        layout.learn_categories(&collected, &statics, collective);
        collected.check_times(&layout, &spacing, &file)?;
        // A rank that has found a fault ends the job, and the others must not fail for another reason first.
        collective.any(false);
        let span = span.map(|time| calendar.period(time).expect("the times were checked"));
        let series = layout.assemble(collected, &statics, &covariates, 0..0, span[1], &file)?;
        let series = Vec::from_iter(series.into_iter().flatten());
        let count = collective.gather(series.len()).into_iter().sum();
        Ok(Panel { layout, file, count, values, series, span })
    }
}

/// All ranks' targets, and those of them that are negative, that are not whole, and that are above 1.
fn count_targets(series: &[Raw], collective: &dyn Collective) -> [u64; 4] {
    let add = |sums: [u64; 4], more: [u64; 4]| std::array::from_fn(|at| sums[at] + more[at]);
    let of_target = |&target: &f64| {
        [!target.is_nan(), target < 0.0, (target - target as i64 as f64).abs() > 0.0, target > 1.0]
            .map(u64::from)
    };
    let own = series
        .par_iter()
        .map(|raw| raw.targets.iter().map(of_target).fold([0; 4], add))
        .reduce(|| [0; 4], add);
    collective.gather(own).into_iter().fold([0; 4], add)
}

/// The most frequent of all ranks' words.
fn categories<'a>(own: impl Iterator<Item = (&'a str, u64)>, collective: &dyn Collective) -> Vec<String> {
    let mut counts = HashMap::<String, u64>::new();
    for (word, count) in collective
        .gather(Vec::from_iter(own.map(|(word, count)| (word.to_owned(), count))))
        .into_iter()
        .flatten()
    {
        *counts.entry(word).or_default() += count;
    }
    let counted = counts.into_iter().filter(|(word, count)| !word.is_empty() && *count > 0);
    let mut ranked = Vec::from_iter(counted.map(|(word, count)| (Reverse(count), word)));
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_CATEGORIES).map(|(_, word)| word).collect()
}

impl Column {
    /// The function from a word to what the trees see of it.
    pub(super) fn coder(&self) -> impl Fn(&str) -> f64 + Sync {
        let positions: HashMap<String, f64> = self
            .categories
            .iter()
            .enumerate()
            .rev()
            .map(|(at, word)| (word.to_lowercase(), at as f64))
            .collect();
        move |word| positions.get(&word.to_lowercase()).copied().unwrap_or(f64::NAN)
    }

    /// What the trees see of each code in a `dictionary`. An unknown word is a category after all others.
    pub(super) fn recoder(&self, dictionary: &Dictionary) -> impl Fn(f32) -> f32 + Sync + use<> {
        let (coder, other) = (self.coder(), self.categories.len() as f64);
        let values = Vec::from_iter(dictionary.words.iter().map(|word| coder(word).min(other) as f32));
        // A missing word, as in a column of holidays, is a value too.
        let has_words = self.has_words();
        move |code| {
            if !has_words {
                code
            } else if code.is_nan() {
                -1.0
            } else {
                values[code as usize]
            }
        }
    }
}

impl Layout {
    /// Makes each further column static, past or ignored. Gives the places of the first, and the tracked columns that are covariates.
    fn sort_columns(
        &mut self,
        wanted: &Wanted,
        collected: &Collected,
        collective: &dyn Collective,
    ) -> (Vec<Place>, Vec<usize>) {
        let (mut statics, mut covariates) = (Vec::new(), Vec::from_iter(0..self.known.len()));
        for (at, (column, change)) in wanted.labels.iter().zip(&collected.changes).enumerate() {
            if change.is_none() {
                self.statics.push(column.clone());
                statics.push(Place::Label(at));
            } else {
                self.ignored.push(column.name.clone());
            }
        }
        for (at, column) in wanted.tracked.iter().enumerate().skip(self.known.len()) {
            if !collective.any(collected.series.par_iter().any(|raw| raw.constant(at).is_none())) {
                self.statics.push(column.clone());
                statics.push(Place::Tracked(at));
            } else if matches!(column.kind, Kind::Date(_) | Kind::Time) {
                self.ignored.push(column.name.clone());
            } else {
                self.past.push(column.clone());
                covariates.push(at);
            }
        }
        (statics, covariates)
    }

    fn learn_categories(&mut self, collected: &Collected, statics: &[Place], collective: &dyn Collective) {
        let series = &collected.series;
        for (at, key) in self.keys.iter_mut().enumerate() {
            key.categories = categories(series.iter().map(|raw| (&*raw.key[at], 1)), collective);
        }
        for (column, place) in self.statics.iter_mut().zip(statics) {
            if let Place::Label(at) = *place {
                column.categories = categories(
                    series.iter().map(|raw| (collected.labels[at].word(raw.labels[at]), 1)),
                    collective,
                );
            }
        }
        for (at, column) in self.known.iter_mut().enumerate().filter(|(_, column)| column.has_words()) {
            let words = &collected.tracked[at].words;
            let mut counts = vec![0; words.len()];
            let codes = series.iter().flat_map(|raw| &raw.tracked[at]).filter(|code| !code.is_nan());
            codes.for_each(|&code| counts[code as usize] += 1);
            column.categories = categories(words.iter().map(String::as_str).zip(counts), collective);
            // Two bins are for other words and for none.
            column.categories.truncate(MOST_CATEGORIES - 2);
        }
    }

    /// Each series, or the key of one that has no value. The `labels` are kept as words.
    pub(super) fn assemble(
        &self,
        collected: Collected,
        statics: &[Place],
        covariates: &[usize],
        labels: std::ops::Range<usize>,
        end: i64,
        file: &str,
    ) -> Result<Vec<Result<Series, Vec<String>>>, Error> {
        collected.check_size(self, end, file)?;
        let coders = Vec::from_iter(self.traits().map(Column::coder));
        let recoders = Vec::from_iter(
            self.known.iter().zip(&collected.tracked).map(|(column, words)| column.recoder(words)),
        );
        let series = |mut raw: Raw| {
            let label = |at: usize| collected.labels[at].word(raw.labels[at]).to_owned();
            let of_word =
                |at: usize, word: &String| Trait { value: coders[at](word), group: hash_of([word]) };
            let of_static = |(at, place): (usize, &Place)| match *place {
                Place::Label(own) => of_word(self.keys.len() + at, &label(own)),
                Place::Tracked(own) => {
                    let value = raw.constant(own).unwrap_or(f32::NAN);
                    Trait { value: value.into(), group: value.to_bits().into() }
                }
            };
            let keys = raw.key.iter().enumerate().map(|(at, word)| of_word(at, word));
            let (traits, labels) = (
                keys.chain(statics.iter().enumerate().map(of_static)).collect(),
                labels.clone().map(label).collect(),
            );
            for (cells, recode) in raw.tracked.iter_mut().zip(&recoders) {
                cells.iter_mut().for_each(|cell| *cell = recode(*cell));
            }
            let key = raw.key.clone();
            raw.into_series(self, end, covariates)
                .map(|series| Series { traits, labels, ..series })
                .ok_or(key)
        };
        Ok(collected.series.into_par_iter().map(series).collect())
    }
}
