//! Finds a column by its position, or by its name in a time that does not grow with the table's width.

use std::collections::HashMap;
use std::sync::OnceLock;

use muster_formats::spelling::{folded, folded_name};

/// From the strictest to the most forgiving.
const SPELLINGS: [fn(&str) -> String; 3] = [str::to_owned, folded, folded_name];

/// The columns under each spelling of their names. Each map is made when a name first needs it.
#[derive(Default)]
pub struct Index([OnceLock<HashMap<String, Vec<usize>>>; 3]);

impl Index {
    /// The columns that `name` fits best. `names` are the same in every call.
    pub fn find(&self, name: &str, names: &[String]) -> &[usize] {
        let found = self.0.iter().zip(SPELLINGS).find_map(|(columns, spelling)| {
            let columns = columns.get_or_init(|| {
                let mut columns = HashMap::<_, Vec<_>>::with_capacity(names.len());
                (0..)
                    .zip(names)
                    .for_each(|(column, name)| columns.entry(spelling(name)).or_default().push(column));
                columns
            });
            columns.get(&spelling(name))
        });
        found.map_or(&[], Vec::as_slice)
    }
}

/// The names of columns that have none.
pub fn positional_names(width: usize) -> Vec<String> {
    (0..width).map(|column| format!("x{column}")).collect()
}

/// The column that `name` means if it is a position: 0 is the first, and -1 the last.
pub fn position(name: &str, width: usize) -> Option<usize> {
    let position: isize = name.trim().parse().ok()?;
    if position < 0 {
        width.checked_add_signed(position)
    } else {
        Some(position as usize).filter(|&at| at < width)
    }
}
