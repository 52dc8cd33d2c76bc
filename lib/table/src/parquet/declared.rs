//! What pandas and Arrow note in a Parquet file about its columns, beyond their physical types.

use std::collections::HashMap;

use base64::Engine;
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use crate::Declared;

/// The categories and the index among the file's columns, by name. Notes that cannot be read say nothing.
pub fn of(file: &FileMetaData) -> HashMap<String, Declared> {
    let note = |key: &str| file.key_value_metadata()?.iter().find(|note| note.key == key)?.value.as_deref();
    let pandas: Value = note("pandas").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let list = |key: &str| pandas[key].as_array().into_iter().flatten();
    let of_pandas = list("columns")
        .filter(|column| column["pandas_type"] == "categorical" && column["metadata"]["ordered"] != true)
        .filter_map(|column| Some(column["field_name"].as_str()?.to_owned()));
    let of_arrow = note("ARROW:schema").and_then(unordered_dictionaries).unwrap_or_default();
    let index = list("index_columns").filter_map(|name| Some((name.as_str()?.to_owned(), Declared::Index)));
    of_pandas.chain(of_arrow).map(|name| (name, Declared::Categories)).chain(index).collect()
}

/// The names of such fields in a schema. The numbers of slots are those of Arrow's Message.fbs and Schema.fbs.
fn unordered_dictionaries(encoded: &str) -> Option<Vec<String>> {
    const MESSAGE_HEADER: usize = 2;
    const SCHEMA_FIELDS: usize = 1;
    const FIELD_NAME: usize = 0;
    const FIELD_DICTIONARY: usize = 4;
    const DICTIONARY_IS_ORDERED: usize = 2;
    let bytes = base64::engine::general_purpose::STANDARD.decode(encoded).ok()?;
    let buffer = FlatBuffer(bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(size_of::<u32>()..)?);
    let fields = buffer.child(buffer.child(buffer.follow(0)?, MESSAGE_HEADER)?, SCHEMA_FIELDS)?;
    let mut names = Vec::new();
    for index in 0..buffer.word(fields)? as usize {
        let field = buffer.follow(fields + 4 * (index + 1))?;
        let Some(dictionary) = buffer.child(field, FIELD_DICTIONARY) else { continue };
        if buffer.slot(dictionary, DICTIONARY_IS_ORDERED).and_then(|at| buffer.0.get(at)) != Some(&1) {
            let name = buffer.child(field, FIELD_NAME)?;
            let text = buffer.0.get(name + 4..)?.get(..buffer.word(name)? as usize)?;
            names.push(str::from_utf8(text).ok()?.to_owned());
        }
    }
    Some(names)
}

/// Enough of the FlatBuffers format to follow offsets. Arrow's own crates would double the time of a build.
struct FlatBuffer<'a>(&'a [u8]);

impl FlatBuffer<'_> {
    fn word(&self, at: usize) -> Option<u32> {
        self.0.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn half_word(&self, at: usize) -> Option<usize> {
        self.0.get(at..)?.first_chunk().copied().map(u16::from_le_bytes).map(usize::from)
    }

    fn follow(&self, at: usize) -> Option<usize> {
        Some(at + self.word(at)? as usize)
    }

    /// Where the value in a slot of `table` lies, if it has one.
    fn slot(&self, table: usize, slot: usize) -> Option<usize> {
        let layout = table.checked_add_signed(-(self.word(table)? as i32 as isize))?;
        let entry = Some(4 + 2 * slot).filter(|&entry| Some(entry) < self.half_word(layout))?;
        self.half_word(layout + entry).filter(|&offset| offset > 0).map(|offset| table + offset)
    }

    fn child(&self, table: usize, slot: usize) -> Option<usize> {
        self.follow(self.slot(table, slot)?)
    }
}
