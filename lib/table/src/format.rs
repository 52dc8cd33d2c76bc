//! The rows of one file, whatever its format.

use std::ops::Range;

use crate::dialect::Layout;
use crate::grid::Grid;
use crate::input::{Binary, Input};
use crate::matrix::Matrix;
use crate::records::Records;
use crate::text::Text;
use crate::{Error, Options, Problem, Request, Share, Table};

/// The rows of a table in order, a few megabytes at a time. They end at the first error.
pub type Batches = Box<dyn Iterator<Item = Result<Table, Error>> + Send>;

pub enum Format {
    Text(Box<Text>),
    Grid(Grid),
}

impl Format {
    pub fn of(input: Input, options: &Options) -> Result<Self, Problem> {
        Ok(match Binary::of(&input.head) {
            None => Self::Text(Text::new(input, options)?.into()),
            Some(Binary::Tensors) => Self::Grid(Matrix::new(input.into_bytes()?)?.into()),
            #[cfg(feature = "parquet")]
            Some(Binary::Parquet) => Self::Grid(crate::parquet::open(input.into_bytes()?, options)?),
            #[cfg(not(feature = "parquet"))]
            Some(Binary::Parquet) => return Err(Problem::BuiltWithoutParquet),
        })
    }

    pub fn layout(&self) -> Option<Layout> {
        if let Self::Text(text) = self { Some(text.dialect.layout) } else { None }
    }

    pub fn names(&self) -> &[String] {
        match self {
            Self::Text(text) => &text.dialect.names,
            Self::Grid(grid) => &grid.names,
        }
    }

    /// The rows in a `stretch` of the file, whose length counts as `whole`. Stretches that meet share no row, and miss none.
    pub fn stretch(self, file: String, stretch: Range<u64>, whole: u64) -> Result<Share, Error> {
        let scaled = |at: u64, length: usize| (length as u128 * u128::from(at) / u128::from(whole)) as usize;
        match self {
            Self::Text(text) => {
                let cut = |body: Records, at: u64| match scaled(at, body.text.len()) {
                    end if at == whole => end,
                    end => Records { text: &body.text[..end], ..body }.complete_length(),
                };
                text.share(file, |body| cut(body, stretch.start)..cut(body, stretch.end))
            }
            Self::Grid(grid) => {
                let rows = scaled(stretch.start, grid.rows)..scaled(stretch.end, grid.rows);
                grid.share(file, rows)
            }
        }
    }

    pub fn batches(self, file: String, requests: Vec<Request>) -> Batches {
        match self {
            Self::Text(text) => Box::new(text.batches(file, requests)),
            Self::Grid(grid) => {
                Box::new(grid.batches(&requests).map(move |batch| batch.map_err(Error::in_file(&file))))
            }
        }
    }
}
