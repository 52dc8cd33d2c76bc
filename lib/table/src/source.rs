//! An opened table, and its columns.

use std::path::Path;
use std::sync::Arc;

use crate::dialect::{Dialect, Layout};
use crate::error::{Fault, count_lines};
use crate::fields::{Expected, Fields};
use crate::header::{self, Heading};
use crate::input::{HEAD_BYTES, Input, Suffices};
use crate::matrix::{Matrix, Values};
use crate::names::Index;
use crate::parquet::{self, Parquet};
use crate::records::Records;
use crate::{
    Batches, Crossing, DateOrder, DecimalMark, Declared, Error, MAX_COLUMNS, MAX_RECORD_BYTES, Problem,
    Request, Share, objects,
};
use muster_formats::spelling::{self, folded_name};
use muster_tensor as tensor;

/// What helps to read a table.
#[derive(Clone, Debug, Default)]
pub struct Options<'a> {
    /// A name that the header should hold, which tells it from title lines.
    pub expected_column: Option<&'a str>,
    /// The decimal mark, if the user named it.
    pub decimal: Option<DecimalMark>,
    /// The order of day and month, if the user named it.
    pub date_order: Option<DateOrder>,
    /// Whether there is a header.
    pub heading: Heading,
    /// Fields of JSON lines that are columns even if the first lines lack them. A line that has other fields in
    /// their place is an error.
    pub features: Vec<&'a str>,
    /// Further fields that are columns even if the first lines lack them.
    pub optional_fields: Vec<&'a str>,
    /// Fields that are known to be something else than misspelt features.
    pub unused_fields: Vec<&'a str>,
    /// Whether a row of empty cells is a row, because something is owed for each.
    pub keeps_blank_rows: bool,
    /// Whether a [`Label`](super::Label) may stand among numbers or dates, to be [looked into](super::Table::labels).
    pub allows_labels: bool,
    /// Whether a pipe's rows are wanted as they come, because their writer may be waiting for an answer.
    pub is_live: bool,
}

/// A table whose column names are known, and whose rows have not been read yet.
pub struct Source {
    file: String,
    is_pipe: bool,
    date_order: Option<DateOrder>,
    format: Format,
    index: Index,
    unseen_fields: Vec<String>,
}

pub(crate) enum Format {
    Text(Dialect, Input),
    Tensors(Arc<Matrix>),
    Parquet(Arc<Parquet>),
}

impl Format {
    fn of(input: Input, options: &Options) -> Result<Self, Problem> {
        if tensor::is_tensor_file(&input.head) || tensor::is_npz(&input.head) {
            return Ok(Self::Tensors(Arc::new(Matrix::new(input.into_bytes()?)?)));
        }
        if parquet::starts(&input.head) {
            return Ok(Self::Parquet(Arc::new(Parquet::new(input.into_bytes()?, options)?)));
        }
        if input.head.len() > MAX_RECORD_BYTES + 1 && !input.head[..MAX_RECORD_BYTES + 2].contains(&b'\n') {
            return Err(Problem::LongRecord);
        }
        let dialect = Dialect::sniff(&input.head, options)?;
        match dialect.names.len() {
            _ if dialect.body >= HEAD_BYTES => Err(Problem::LongHeader),
            0..=MAX_COLUMNS => Ok(Self::Text(dialect, input)),
            width => Err(Problem::TooWide(width)),
        }
    }
}

impl Source {
    /// Opens a file, or standard input for `-`. Its contents show its format.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let file =
            if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        let suffices: Suffices = &|head| Dialect::is_settled_by(head, options);
        let unreadable = |problem| Error::of_file(&file, problem);
        let input = Input::open(path, options.is_live.then_some(suffices)).map_err(unreadable)?;
        let (is_pipe, format) = (input.is_pipe, Format::of(input, options).map_err(unreadable)?);
        let (index, date_order) = (Index::default(), options.date_order);
        let mut source = Self { file, is_pipe, date_order, format, index, unseen_fields: Vec::new() };
        source.expect_fields(options);
        Ok(source)
    }

    /// A table in memory. Its columns must be of one length, and differ in their names.
    pub fn from_columns(columns: impl IntoIterator<Item = (String, Values)>) -> Result<Self, Error> {
        let file = "the table in memory".to_owned();
        let matrix = Matrix::of_columns(columns).map_err(|problem| Error::of_file(&file, problem))?;
        let format = Format::Tensors(Arc::new(matrix));
        Ok(Self {
            file,
            is_pipe: false,
            date_order: None,
            format,
            index: Index::default(),
            unseen_fields: Vec::new(),
        })
    }

    fn expect_fields(&mut self, options: &Options) {
        let Format::Text(dialect @ Dialect { layout: Layout::Objects, .. }, input) = &mut self.format else {
            return;
        };
        let (fields, _) = objects::names(&input.head[dialect.body..]);
        dialect.names =
            options.features.iter().chain(&options.optional_fields).map(|&name| name.to_owned()).collect();
        let unused = options.unused_fields.iter().filter(|name| !options.optional_fields.contains(name));
        let unused = unused.map(|name| folded_name(name)).collect();
        dialect.expected =
            Expected { features: options.features.len(), assumed: dialect.names.len(), unused };
        let seen = Index::default();
        let is_unseen = |name: &&String| seen.find(name, &fields.names).is_empty();
        self.unseen_fields = dialect.names.iter().filter(is_unseen).cloned().collect();
        self.set_fields(vec![fields]);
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
        matches!(&self.format, Format::Tensors(matrix) if matrix.is_positional())
    }

    /// Whether it is delimited text without a header, whose columns are named as a tensor's are.
    pub fn is_headerless(&self) -> bool {
        matches!(&self.format, Format::Text(dialect, _) if dialect.layout == Layout::Positions)
    }

    /// Whether it is delimited text, as spreadsheets write.
    pub fn is_delimited(&self) -> bool {
        matches!(&self.format, Format::Text(dialect, _) if dialect.layout != Layout::Objects)
    }

    /// Its columns' names: none if it is empty.
    pub fn names(&self) -> &[String] {
        match &self.format {
            Format::Text(dialect, _) => &dialect.names,
            Format::Tensors(matrix) => &matrix.names,
            Format::Parquet(parquet) => &parquet.names,
        }
    }

    /// What its file says of a column.
    pub fn declared(&self, column: usize) -> Option<Declared> {
        if let Format::Parquet(parquet) = &self.format { parquet.declared[column] } else { None }
    }

    /// The [features](Options::features) and [optional fields](Options::optional_fields) that its first lines lack.
    pub fn unseen_fields(&self) -> &[String] {
        &self.unseen_fields
    }

    /// The fields that appear in the share of `rank`, if it is JSON lines. Any line may bring a new one.
    pub fn fields_in_share(&mut self, rank: usize, size: usize) -> Result<Fields, Error> {
        let Format::Text(dialect @ Dialect { layout: Layout::Objects, .. }, input) = &mut self.format else {
            return Ok(Fields::default());
        };
        if self.is_pipe && size > 1 {
            return Err(Error::of_file(&self.file, Problem::SharedPipe));
        }
        let find = |all: &[u8]| {
            let (header, text) = all.split_at(dialect.body);
            let share =
                Records { text, delimiter: dialect.delimiter }.share(rank, size, |own| vec![own; size]);
            let (names, fault) = objects::names(&text[share.clone()]);
            let Some(Fault { offset, problem }) = fault else { return Ok(names) };
            Err(Fault { offset: share.start + offset, problem }.located(
                &self.file,
                text,
                1 + count_lines(header),
            ))
        };
        input.inspect(find).map_err(|problem| Error::of_file(&self.file, problem))?
    }

    /// Makes the fields of all `shares` the columns of JSON lines, after those that it was opened with.
    pub fn set_fields(&mut self, shares: Vec<Fields>) {
        if let Format::Text(dialect @ Dialect { layout: Layout::Objects, .. }, _) = &mut self.format {
            dialect.names = Fields::columns(&dialect.names, &dialect.expected, shares);
            dialect.width = dialect.names.len();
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
        Err(Error::of_file(&self.file, problem))
    }

    /// The column that `name` means as a position: 0 is the first, and -1 the last.
    pub fn position(&self, name: &str) -> Option<usize> {
        header::position(name, self.names().len())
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
        if self.is_pipe && size > 1 {
            return Err(Error::of_file(&self.file, Problem::SharedPipe));
        }
        Share::new(self.file, self.format, rank, size, exchange)
    }

    /// Its rows in order, a few megabytes at a time, or as they come if it [is live](Options::is_live).
    pub fn batches(self, requests: Vec<Request>) -> Batches {
        Batches::new(self.file, self.format, requests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Table};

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
