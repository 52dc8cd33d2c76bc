//! The decompressed pages of one column in one row group.
//!
//! The `parquet` crate's own Zstandard builds a C library. So such pages are taken from it as they are stored,
//! and are decompressed here.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::inflation;
use crate::table::Problem;

pub fn open(
    file: Bytes,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    name: &str,
) -> Result<Box<dyn PageReader>, Problem> {
    let limit = inflation::limit(file.len() as u64);
    if chunk.uncompressed_size() as u64 > limit {
        return Err(inflation::exceeded().into());
    }
    let pages = |chunk| SerializedPageReader::new(Arc::new(file), chunk, rows, None);
    match chunk.compression() {
        Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::GZIP(_) => Ok(Box::new(pages(chunk)?)),
        Compression::ZSTD(_) => {
            let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
            Ok(Box::new(Zstandard { stored: pages(&stored)?, decoder: FrameDecoder::new(), limit }))
        }
        _ => {
            let codec = format!("{:?}", chunk.compression_codec());
            Err(Problem::UnknownCodec { column: name.to_owned(), codec })
        }
    }
}

struct Zstandard {
    stored: SerializedPageReader<Bytes>,
    decoder: FrameDecoder,
    /// The most bytes of a page.
    limit: u64,
}

impl PageReader for Zstandard {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let (contents, uncompressed) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, mut frames) = contents.split_at(uncompressed.min(contents.len()));
        let mut whole = levels.to_vec();
        while !frames.is_empty() {
            let frame = StreamingDecoder::new_with_decoder(&mut frames, &mut self.decoder)
                .map_err(|error| ParquetError::General(error.to_string()))?;
            frame.take(self.limit.saturating_sub(whole.len() as u64)).read_to_end(&mut whole)?;
            if whole.len() as u64 >= self.limit {
                return Err(inflation::exceeded().into());
            }
        }
        *contents = whole.into();
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for Zstandard {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
