//! An opened table, and its columns.

use std::path::Path;

use muster_formats::paths::name_of;
use muster_formats::spelling;

use crate::dialect::{Dialect, Layout};
use crate::format::{Batches, Format};
use crate::input::{Input, Suffices};
use crate::matrix::{Matrix, Values};
use crate::names::{self, Index};
use crate::parse::parse;
use crate::parts::Parts;
use crate::records::{LINES, Records};
use crate::{Crossing, DateOrder, Declared, Error, Fields, Options, Problem, Request, Share, Table};

/// A table whose column names are known, and whose rows have not been read yet.
pub struct Source {
    file: String,
    is_pipe: bool,
    date_order: Option<DateOrder>,
    /// Of a folder, that of its first part.
    format: Format,
    parts: Option<Parts>,
    index: Index,
}

impl Source {
    /// Opens a file, a folder of CSV or Parquet files, or standard input for `-`. A file's contents show its format.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let file = name_of(path);
        if path != Path::new("-") && path.is_dir() {
            let (parts, first) = Parts::open(path, options)?;
            return Ok(Self { parts: Some(parts), ..Self::new(file, first, options) });
        }
        let suffices: Suffices = &|head| Dialect::is_settled_by(head, options);
        Input::open(path, options.is_live.then_some(suffices))
            .and_then(|input| Self::of_input(&file, input, options))
            .map_err(Error::in_file(&file))
    }

    /// A table in memory. Its columns must be of one length, and differ in their names.
    pub fn from_columns(columns: impl IntoIterator<Item = (String, Values)>) -> Result<Self, Error> {
        let file = "the table in memory".to_owned();
        let format = Format::Grid(Matrix::of_columns(columns).map_err(Error::in_file(&file))?.into());
        Ok(Self::new(file, format, &Options::default()))
    }

    /// One without rows, whose columns are the fields that `options` expects. It [reads lines](Source::read_lines).
    pub fn for_lines(options: &Options) -> Self {
        let source =
            Input::in_memory(b"{}\n".to_vec()).and_then(|input| Self::of_input("the lines", input, options));
        source.expect("an empty object is JSON lines")
    }

    /// Reads some JSON lines that are no part of it. It must have been made [for that](Source::for_lines).
    pub fn read_lines(&self, text: &[u8], requests: &[Request]) -> Result<Table, Problem> {
        let Format::Text(own) = &self.format else { panic!("it was not made for lines") };
        parse(Records { text, delimiter: LINES }, 0..text.len(), &own.dialect, requests)
            .map_err(|fault| fault.problem)
    }

    pub(crate) fn of_input(file: &str, input: Input, options: &Options) -> Result<Self, Problem> {
        let is_pipe = input.is_pipe;
        Ok(Self { is_pipe, ..Self::new(file.into(), Format::of(input, options)?, options) })
    }

    fn new(file: String, format: Format, options: &Options) -> Self {
        Self {
            file,
            is_pipe: false,
            date_order: options.date_order,
            format,
            parts: None,
            index: Index::default(),
        }
    }

    /// The files that it has its rows from, if it is a folder.
    pub fn parts(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().flat_map(|parts| &parts.files).map(|part| &*part.path)
    }

    /// Its name in messages.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The order of day and month that it was opened with.
    pub fn date_order(&self) -> Option<DateOrder> {
        self.date_order
    }

    /// Whether it is a tensor file, whose columns are named by their position.
    pub fn is_tensors(&self) -> bool {
        matches!(&self.format, Format::Grid(grid) if grid.is_positional)
    }

    /// Whether it is delimited text without a header, whose columns are named as a tensor's are.
    pub fn is_headerless(&self) -> bool {
        self.format.layout() == Some(Layout::Positions)
    }

    /// Whether it is delimited text, as spreadsheets write.
    pub fn is_delimited(&self) -> bool {
        self.format.layout().is_some_and(|layout| layout != Layout::Objects)
    }

    /// Its columns' names: none if it is empty.
    pub fn names(&self) -> &[String] {
        self.parts.as_ref().map_or(self.format.names(), |parts| &parts.names)
    }

    /// What its file says of a column.
    pub fn declared(&self, column: usize) -> Option<Declared> {
        if let Format::Grid(grid) = &self.format { *grid.declared.get(column)? } else { None }
    }

    /// The [features](Options::features) and [optional fields](Options::optional_fields) that its first lines lack.
    pub fn unseen_fields(&self) -> &[String] {
        if let Format::Text(text) = &self.format { &text.unseen_fields } else { &[] }
    }

    /// The fields that appear in the share of `rank`, if it is JSON lines. Any line may bring a new one.
    pub fn fields_in_share(&mut self, rank: usize, size: usize) -> Result<Fields, Error> {
        self.check_sharing(size)?;
        match &mut self.format {
            Format::Text(text) if text.dialect.layout == Layout::Objects => {
                text.fields_in_share(&self.file, rank, size)
            }
            _ => Ok(Fields::default()),
        }
    }

    /// Makes the fields of all `shares` the columns of JSON lines, after those that it was opened with.
    pub fn set_fields(&mut self, shares: Vec<Fields>) {
        if let Format::Text(text) = &mut self.format
            && text.dialect.layout == Layout::Objects
        {
            text.dialect.set_fields(shares);
            self.index = Index::default();
        }
    }

    /// Whether some column has `name`, in any spelling.
    pub fn has_column(&self, name: &str) -> bool {
        !self.index.find(name, self.names()).is_empty()
    }

    /// The position of the column `name`, or failing that of `name` in another spelling.
    /// Where columns have no names of their own, a [position](Source::position) will do.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let by_position = || self.position(name).filter(|_| self.is_tensors() || self.is_headerless());
        let problem = match *self.index.find(name, self.names()) {
            [column] => return Ok(column),
            [] if self.names().is_empty() => Problem::Empty,
            [] => match by_position() {
                Some(column) => return Ok(column),
                None => Problem::UnknownColumn { name: name.to_owned(), advice: self.advice(name) },
            },
            _ => Problem::DuplicateColumn(name.to_owned()),
        };
        Err(Error::in_file(&self.file)(problem))
    }

    /// The column that `name` means as a position: 0 is the first, and -1 the last.
    pub fn position(&self, name: &str) -> Option<usize> {
        names::position(name, self.names().len())
    }

    /// The end of an error about a column that it lacks.
    pub fn advice(&self, name: &str) -> String {
        if self.is_headerless() {
            return format!("it has no header, so give a position from 0 to {}", self.names().len() - 1);
        }
        spelling::advice(name, self.names().iter().map(String::as_str).filter(|name| !name.is_empty()))
    }

    /// The rows of `rank` among `size` ranks. The shares, in rank order, are the table.
    ///
    /// `exchange` gives every rank's [`Crossing`] in return for this one's. It is called on all ranks or none.
    pub fn share(
        self,
        rank: usize,
        size: usize,
        exchange: impl FnOnce(Crossing) -> Vec<Crossing>,
    ) -> Result<Share, Error> {
        self.check_sharing(size)?;
        if let Some(parts) = self.parts {
            return Ok(parts.share(self.file, rank, size, self.format.layout().is_some()));
        }
        match self.format {
            Format::Text(text) => text.share(self.file, |body| body.share(rank, size, exchange)),
            Format::Grid(grid) => {
                let rows = grid.rows * rank / size..grid.rows * (rank + 1) / size;
                grid.share(self.file, rows)
            }
        }
    }

    fn check_sharing(&self, size: usize) -> Result<(), Error> {
        if self.is_pipe && size > 1 { Err(Error::in_file(&self.file)(Problem::SharedPipe)) } else { Ok(()) }
    }

    /// Its rows in constant memory, or as they come if it [is live](Options::is_live).
    pub fn batches(self, requests: Vec<Request>) -> Batches {
        let mut batches = match self.parts {
            Some(parts) => parts.batches(requests),
            None => self.format.batches(self.file, requests),
        };
        let mut has_failed = false;
        Box::new(std::iter::from_fn(move || {
            (!has_failed).then(|| batches.next())?.inspect(|batch| has_failed = batch.is_err())
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    const NUMBERS: [f64; 5] = [0.1 + 0.2, f64::NAN, -1e-310, 4.0, 5.5];
    const WORDS: [&str; 5] = ["red", "", "blue", " red", "green"];
    const DAYS: [&str; 5] = ["2024-01-02", "2024-01-03", "", "2024-02-29", "1969-12-31"];

    fn in_memory() -> Source {
        let columns = [
            ("size", NUMBERS.to_vec().into()),
            ("colour", WORDS.to_vec().into()),
            ("day", DAYS.to_vec().into()),
        ];
        Source::from_columns(columns.map(|(name, values)| (name.to_owned(), values))).unwrap()
    }

    /// Each column's cells, with words in place of their indices.
    fn cells(tables: &[Table]) -> Vec<Vec<String>> {
        let of_column = |table: &Table, column| {
            let word = |value: f64| table.words(column).get(value as usize).filter(|_| !value.is_nan());
            let show = |value| word(value).map_or(format!("{value:?}"), |(word, _)| word.clone());
            Vec::from_iter(table.values(column).into_iter().map(show))
        };
        (0..3).map(|column| tables.iter().flat_map(|table| of_column(table, column)).collect()).collect()
    }

    #[test]
    fn columns_in_memory_read_as_their_file_does() {
        let rows = (0..5).map(|row| format!("{:?},{},{}\n", NUMBERS[row], WORDS[row], DAYS[row]));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "size,colour,day\n".to_owned() + &String::from_iter(rows)).unwrap();
        let requests = Vec::from_iter((0..3).map(|column| Request { column, kind: Kind::Any }));
        let batches = |source: Source| Vec::from_iter(source.batches(requests.clone()).map(Result::unwrap));
        let expected = cells(&batches(Source::open(file.path(), &Options::default()).unwrap()));
        assert_eq!(cells(&batches(in_memory())), expected);
        for size in [1, 2, 7] {
            let share =
                |rank| in_memory().share(rank, size, |_| unreachable!()).unwrap().read(&requests).unwrap();
            assert_eq!(cells(&Vec::from_iter((0..size).map(share))), expected);
        }
    }

    #[test]
    fn ragged_and_repeated_columns_are_refused() {
        let problem = |name: &str, words: Vec<&str>| {
            let columns = [("a".to_owned(), vec![1.0].into()), (name.to_owned(), words.into())];
            Source::from_columns(columns).err().unwrap().problem
        };
        assert!(matches!(problem("b", vec!["x", "y"]), Problem::RaggedColumn { found: 2, expected: 1, .. }));
        assert!(matches!(problem("a", vec!["x"]), Problem::DuplicateColumn(name) if name == "a"));
    }
}
