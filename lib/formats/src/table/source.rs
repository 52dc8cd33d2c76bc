//! An opened table, and its columns.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::dialect::{Dialect, Layout};
use super::error::{Fault, count_lines};
use super::header::{self, Heading};
use super::input::{HEAD_BYTES, Input, Suffices};
use super::matrix::Matrix;
use super::parquet::{self, Parquet};
use super::records::Records;
use super::{Batches, Crossing, DateOrder, DecimalMark, Error, Problem, Request, Share, objects};
use crate::{spelling, tensor};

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
    /// Fields of JSON lines that are columns even if the first lines lack them, as long as they have one.
    pub optional_fields: Vec<&'a str>,
    /// Whether a pipe's rows are wanted as they come, because their writer may be waiting for an answer.
    pub is_live: bool,
}

/// A table whose column names are known, and whose rows have not been read yet.
pub struct Source {
    file: String,
    is_pipe: bool,
    date_order: Option<DateOrder>,
    format: Format,
    unseen_fields: usize,
}

pub(super) enum Format {
    Text(Dialect, Input),
    Tensors(Arc<Matrix>),
    Parquet(Arc<Parquet>),
}

impl Format {
    fn of(input: Input, options: &Options) -> Result<Self, Problem> {
        if tensor::is_tensor_file(&input.head) {
            return Ok(Self::Tensors(Arc::new(Matrix::new(input.into_bytes()?)?)));
        }
        if parquet::starts(&input.head) {
            return Ok(Self::Parquet(Arc::new(Parquet::new(input.into_bytes()?, options.decimal)?)));
        }
        let dialect = Dialect::sniff(&input.head, options)?;
        if dialect.body == HEAD_BYTES { Err(Problem::LongHeader) } else { Ok(Self::Text(dialect, input)) }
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
        let mut source = Self { file, is_pipe, date_order: options.date_order, format, unseen_fields: 0 };
        if source.is_objects() {
            source.assume_fields(&options.optional_fields);
        }
        Ok(source)
    }

    fn assume_fields(&mut self, fields: &[&str]) {
        let seen: HashSet<String> = self.names().iter().map(|name| name.to_lowercase()).collect();
        let unseen = fields.iter().filter(|field| !seen.contains(&field.to_lowercase()));
        let unseen: Vec<String> = unseen.map(|&field| field.to_owned()).collect();
        if unseen.len() < fields.len() || seen.is_empty() {
            self.unseen_fields = unseen.len();
            self.add_fields(unseen);
        }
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
        matches!(self.format, Format::Tensors(_))
    }

    /// Whether it is delimited text without a header, whose columns are named as a tensor's are.
    pub fn is_headerless(&self) -> bool {
        matches!(&self.format, Format::Text(dialect, _) if dialect.layout == Layout::Positions)
    }

    fn is_objects(&self) -> bool {
        matches!(&self.format, Format::Text(dialect, _) if dialect.layout == Layout::Objects)
    }

    /// Its columns' names: none if it is empty.
    pub fn names(&self) -> &[String] {
        match &self.format {
            Format::Text(dialect, _) => &dialect.names,
            Format::Tensors(matrix) => &matrix.names,
            Format::Parquet(parquet) => &parquet.names,
        }
    }

    /// Those of [`Options::optional_fields`] that its first lines lack.
    pub fn unseen_fields(&self) -> &[String] {
        &self.names()[self.names().len() - self.unseen_fields..]
    }

    /// The fields that appear in the share of `rank`, if it is JSON lines. Any line may bring a new one.
    pub fn fields_in_share(&mut self, rank: usize, size: usize) -> Result<Vec<String>, Error> {
        let is_objects = self.is_objects();
        let (true, Format::Text(dialect, input)) = (is_objects, &mut self.format) else {
            return Ok(Vec::new());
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

    /// Makes `fields` the first columns of JSON lines, in that order.
    pub fn lead_with_fields(&mut self, fields: impl IntoIterator<Item = String>) {
        if let Format::Text(Dialect { layout: Layout::Objects, names, .. }, _) = &mut self.format {
            let earlier = std::mem::take(names);
            self.unseen_fields = 0;
            self.add_fields(fields.into_iter().chain(earlier));
        }
    }

    fn add_fields(&mut self, fields: impl IntoIterator<Item = String>) {
        if let Format::Text(dialect, _) = &mut self.format {
            let mut known: HashSet<String> = dialect.names.iter().cloned().collect();
            dialect.names.extend(fields.into_iter().filter(|field| known.insert(field.clone())));
            dialect.width = dialect.names.len();
        }
    }

    /// The position of the column `name`, or failing that of `name` in another letter case.
    /// Where columns have no names of their own, a [position](Source::position) will do.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names().len()).filter(|&column| matches(&self.names()[column])).collect()
        };
        let mut found = matching(&|other| other == name);
        if found.is_empty() {
            let name = name.trim().to_lowercase();
            found = matching(&|other| other.to_lowercase() == name);
        }
        if found.is_empty() && (self.is_tensors() || self.is_headerless()) {
            found.extend(self.position(name));
        }
        let problem = match found[..] {
            [column] => return Ok(column),
            [] if self.names().is_empty() => Problem::Empty,
            [] => Problem::UnknownColumn { name: name.to_owned(), advice: self.advice(name) },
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
