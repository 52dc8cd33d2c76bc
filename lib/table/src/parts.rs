//! A folder of files as one table: their rows in order, and a column for each `key=value` among the folders.
//!
//! A part is open only while it is read, so there may be any number. Ranks divide the parts' bytes, and so need not
//! open each other's.

use std::iter;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use crate::dialect::Layout;
use crate::format::{Batches, Format};
use crate::input::Input;
use crate::listing::{self, Part};
use crate::names::Index;
use crate::share::Portion;
use crate::text::CELL_BYTES;
use crate::{Error, Heading, Options, Problem, Request, Share, Table};

/// About what one cell takes in a Parquet file.
const PARQUET_CELL_BYTES: u64 = 2;

pub struct Parts {
    pub files: Vec<Part>,
    /// The columns in the files, and then the keys.
    pub names: Vec<String>,
    /// Where those keys stand among a part's. A key that is also a column in the files is read from there.
    keys: Vec<usize>,
    /// The part that gave the names.
    first: String,
    options: Options<'static>,
    expected_column: Option<String>,
}

impl Parts {
    /// Also gives the first part that has columns, which tells what they are.
    pub fn open(folder: &Path, options: &Options) -> Result<(Self, Format), Error> {
        let files = listing::list(folder)?;
        let mut opened = files.iter().map(|part| Ok((part, open(part, options)?)));
        let found = opened.find(|part| !matches!(part, Ok((_, format)) if format.names().is_empty()));
        let (first, format) =
            found.unwrap_or_else(|| Err(Error::in_file(&folder.display().to_string())(Problem::NoParts)))?;
        let key_names = |part: &Part| Vec::from_iter(part.keys.iter().map(|key| key.name.clone()));
        let expected = key_names(first);
        if let Some(odd) = files.iter().find(|part| key_names(part) != expected) {
            let problem = Problem::OtherKeys { found: key_names(odd), expected, first: first.file() };
            return Err(Error::in_file(&odd.file())(problem));
        }
        let is_headerless = format.layout() == Some(Layout::Positions);
        if is_headerless && !expected.is_empty() {
            return Err(Error::in_file(&first.file())(Problem::KeysWithoutHeader));
        }
        let (index, stored) = (Index::default(), format.names());
        let keys =
            Vec::from_iter((0..expected.len()).filter(|&key| index.find(&expected[key], stored).is_empty()));
        let names = stored.iter().chain(keys.iter().map(|&key| &expected[key])).cloned().collect();
        let Options { decimal, date_order, keeps_blank_rows, allows_labels, expected_column, .. } = *options;
        // Left to itself, a part could take its first row for a header where the others do not.
        let heading = if is_headerless { Heading::Absent } else { Heading::Present };
        let options =
            Options { decimal, date_order, keeps_blank_rows, allows_labels, heading, ..Options::default() };
        let (first, expected_column) = (first.file(), expected_column.map(str::to_owned));
        Ok((Self { files, names, keys, first, options, expected_column }, format))
    }

    /// The names of the columns in the files.
    fn stored(&self) -> &[String] {
        &self.names[..self.names.len() - self.keys.len()]
    }

    /// Opens a part, with the `requests` that its own columns answer. `None` if it has not even a header.
    fn open_part(&self, part: &Part, requests: &[Request]) -> Result<Option<(Format, Vec<Request>)>, Error> {
        let format = open(
            part,
            &Options { expected_column: self.expected_column.as_deref(), ..self.options.clone() },
        )?;
        if format.names().is_empty() {
            return Ok(None);
        }
        let columns = self.columns_among(format.names()).map_err(Error::in_file(&part.file()))?;
        let own = |request: &Request| Some(Request { column: *columns.get(request.column)?, ..*request });
        Ok(Some((format, requests.iter().filter_map(own).collect())))
    }

    /// Where each stored column stands among a part's `names`, which may be in another order or spelling.
    fn columns_among(&self, names: &[String]) -> Result<Vec<usize>, Problem> {
        if names == self.stored() {
            return Ok((0..names.len()).collect());
        }
        let (index, mut is_taken) = (Index::default(), vec![false; names.len()]);
        let take = |name: &String| match *index.find(name, names) {
            [column] if !std::mem::replace(&mut is_taken[column], true) => Ok(column),
            [] | [_] => Err(Problem::PartLacksColumn { column: name.clone(), first: self.first.clone() }),
            _ => Err(Problem::DuplicateColumn(name.clone())),
        };
        let columns = self.stored().iter().map(take).collect::<Result<_, _>>()?;
        match is_taken.iter().position(|&is_taken| !is_taken) {
            Some(extra) => {
                Err(Problem::PartAddsColumn { column: names[extra].clone(), first: self.first.clone() })
            }
            None => Ok(columns),
        }
    }

    /// Adds the requested keys to rows of `part`.
    fn with_keys(&self, mut table: Table, part: &Part, requests: &[Request]) -> Result<Table, Error> {
        for (at, request) in requests.iter().enumerate() {
            if let Some(key) = request.column.checked_sub(self.stored().len()) {
                let key = &part.keys[self.keys[key]];
                let inserted = table.insert_constant(at, &key.value, request.kind);
                inserted
                    .map_err(|refusal| Error::in_file(&part.file())(refusal.of(&key.name, &key.value)))?;
            }
        }
        Ok(table)
    }

    /// The rows of `rank` among `size` ranks, of a `folder` that `is_text` or else Parquet.
    pub fn share(self, folder: String, rank: usize, size: usize, is_text: bool) -> Share {
        let cell_bytes = if is_text { CELL_BYTES } else { PARQUET_CELL_BYTES };
        let cells = self.files.iter().map(|part| part.bytes).sum::<u64>() / size as u64 / cell_bytes;
        Share::new(cells, move |requests, portion, visit| {
            let (own, mut rows) = (self.stretches(rank, size), 0);
            let mut count = |table: Table| {
                rows += table.rows();
                visit(table);
            };
            if portion == Portion::Pieces {
                own.into_iter().try_for_each(|(part, stretch)| {
                    self.read(part, stretch, requests, portion, &mut count)
                })?;
            } else {
                let read = |(part, stretch)| {
                    let mut table = None;
                    self.read(part, stretch, requests, portion, &mut |own| table = Some(own)).map(|()| table)
                };
                // Of several faults, the first is returned.
                let tables: Vec<_> = own.into_par_iter().map(read).collect();
                let mut whole = Table::empty(requests.len());
                tables.into_iter().try_for_each(|table| {
                    table.map(|table| table.into_iter().for_each(|own| whole.append(own)))
                })?;
                count(whole.finished());
            }
            if rows > u32::MAX as usize {
                Err(Error::in_file(&folder)(Problem::TooLong(rows)))
            } else {
                Ok(())
            }
        })
    }

    fn read(
        &self,
        part: &Part,
        stretch: Range<u64>,
        requests: &[Request],
        portion: Portion,
        visit: &mut dyn FnMut(Table),
    ) -> Result<(), Error> {
        let Some((format, stored)) = self.open_part(part, requests)? else { return Ok(()) };
        let mut keyed = Ok(());
        format.stretch(part.file(), stretch, part.bytes)?.visit(&stored, portion, &mut |table| {
            if keyed.is_ok() {
                keyed = self.with_keys(table, part, requests).map(&mut *visit);
            }
        })?;
        keyed
    }

    /// The bytes of each part that are the share of `rank` among `size` ranks.
    fn stretches(&self, rank: usize, size: usize) -> Vec<(&Part, Range<u64>)> {
        let total: u128 = self.files.iter().map(|part| u128::from(part.bytes)).sum();
        let [start, end] = [rank, rank + 1].map(|rank| (total * rank as u128 / size as u128) as u64);
        let (mut offset, mut own) = (0, Vec::new());
        for part in &self.files {
            let within = |at: u64| at.saturating_sub(offset).min(part.bytes);
            own.extend(Some((part, within(start)..within(end))).filter(|(_, stretch)| !stretch.is_empty()));
            offset += part.bytes;
        }
        own
    }

    pub fn batches(self, requests: Vec<Request>) -> Batches {
        let parts = Arc::new(self);
        Box::new((0..parts.files.len()).flat_map(move |number| -> Batches {
            let (parts, requests) = (parts.clone(), requests.clone());
            match parts.open_part(&parts.files[number], &requests) {
                Ok(Some((format, stored))) => {
                    let batches = format.batches(parts.files[number].file(), stored);
                    Box::new(
                        batches.map(move |batch| parts.with_keys(batch?, &parts.files[number], &requests)),
                    )
                }
                Ok(None) => Box::new(iter::empty()),
                Err(error) => Box::new(iter::once(Err(error))),
            }
        }))
    }
}

fn open(part: &Part, options: &Options) -> Result<Format, Error> {
    let open = || match Format::of(Input::open(&part.path, None)?, options)? {
        Format::Text(text) if text.dialect.layout == Layout::Objects => Err(Problem::NoPart("JSON lines")),
        Format::Grid(grid) if !grid.skips_columns => Err(Problem::NoPart("a tensor file")),
        format => Ok(format),
    };
    open().map_err(Error::in_file(&part.file()))
}
