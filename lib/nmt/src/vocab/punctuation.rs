//! What an OPUS-MT folder's `preprocess.sh` does to a source before it is cut. The model has seen no other punctuation.
//!
//! The script is read and never run, as it comes from a download and names programs of its authors' machines.

use std::path::{Path, PathBuf};

use muster_formats::text;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};
use xxhash_rust::xxh3::xxh3_64;

use crate::text::squeeze_spaces;
use crate::{Defect, Error};

const LARGEST_SCRIPT: u64 = 1 << 20;
/// Real scripts have 36. Each costs a pass over every line.
const MOST_REPLACEMENTS: usize = 1000;
/// Earlier scripts call Moses's `replace-unicode-punctuation.perl`, which turns each of these into the one below it.
const MOSES: [&str; 2] = [
    "，、”“∶：？《》）！（；」「０１２３４５６７８９～’━〈〉【】％",
    ",,\"\"::?\"\")!(;\"\"0123456789~'-<>[]%",
];
const MOSES_LONGER: &str = "'s/。 */. /g;s/． */. /g;s/…/.../g'";

/// The replacements of a script, in its order.
#[derive(Debug)]
pub struct Punctuation {
    /// The script.
    pub path: PathBuf,
    replacements: Vec<Replacement>,
    blanks_controls: bool,
}

#[derive(Debug)]
struct Replacement {
    old: String,
    /// Whether the spaces after `old` go with it.
    takes_spaces: bool,
    new: String,
}

impl Punctuation {
    /// That of the script in `folder`, if there is one.
    pub(crate) fn of_folder(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join("preprocess.sh");
        if !path.is_file() {
            return Ok(None);
        }
        let script = text::read(&path, LARGEST_SCRIPT).map_err(Error::reading(&path))?;
        let (mut replacements, mut blanks_controls) = (Vec::<Replacement>::new(), false);
        for line in script.lines().filter(|line| !line.trim_start().starts_with('#')) {
            blanks_controls |= line.contains(r"\p{C}") || line.contains("remove-non-printing-char");
            let found = if line.contains("replace-unicode-punctuation") {
                of_moses()
            } else {
                substitutions(line).collect()
            };
            for replacement in found {
                // A script for several target languages has its list twice.
                if replacements.iter().all(|earlier| earlier.old != replacement.old) {
                    replacements.push(replacement);
                }
                if replacements.len() > MOST_REPLACEMENTS {
                    return Err(Defect::TooManyReplacements(MOST_REPLACEMENTS).at(&path));
                }
            }
        }
        Ok(Some(Self { path, replacements, blanks_controls }))
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for Replacement { old, takes_spaces, new } in &self.replacements {
            if text.contains(old) {
                let parts = text.split(old).enumerate();
                let trim = |(at, part)| {
                    if *takes_spaces && at > 0 { str::trim_start_matches(part, ' ') } else { part }
                };
                let parts = parts.map(trim);
                text = parts.collect::<Vec<_>>().join(new);
            }
        }
        if self.blanks_controls {
            let is_control = |one: char| one.general_category_group() == GeneralCategoryGroup::Other;
            text = text.replace(is_control, " ");
        }
        squeeze_spaces(&text)
    }

    /// A hash of what it does. Checkpoints store it, so its definition must never change.
    pub(crate) fn fingerprint(&self) -> u64 {
        let entries =
            self.replacements.iter().map(|one| format!("{}\n{}\n{}\n", one.old, one.takes_spaces, one.new));
        xxh3_64(String::from_iter(entries.chain([self.blanks_controls.to_string()])).as_bytes())
    }
}

fn of_moses() -> Vec<Replacement> {
    let pairs = MOSES[0].chars().zip(MOSES[1].chars());
    let single =
        pairs.map(|(old, new)| Replacement { old: old.into(), takes_spaces: false, new: new.into() });
    single.chain(substitutions(MOSES_LONGER)).collect()
}

/// The commands `s/OLD/NEW/g` in a line, where OLD is characters beyond ASCII, and perhaps the spaces after them.
fn substitutions(line: &str) -> impl Iterator<Item = Replacement> {
    line.match_indices("s/").filter(|&(at, _)| line[..at].ends_with(['\'', '"', ';'])).filter_map(
        |(at, _)| {
            let (pattern, rest) = line[at + 2..].split_once('/')?;
            let (new, flags) = rest.split_once('/')?;
            let old = pattern.strip_suffix(" *").unwrap_or(pattern);
            let is_literal = !old.is_empty() && !old.contains(|character: char| character.is_ascii());
            (is_literal && flags.starts_with('g')).then(|| Replacement {
                old: old.to_owned(),
                takes_spaces: old != pattern,
                new: new.replace('\\', ""),
            })
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(script: &str, text: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("preprocess.sh"), script).unwrap();
        Punctuation::of_folder(folder.path()).unwrap().unwrap().apply(text)
    }

    #[test]
    fn a_script_is_followed_whether_it_lists_its_replacements_or_calls_moses() {
        let text = " it’s…【５％】。好\u{200b}吗？ ";
        let listing = "# 's/好/x/g'\nsed -e \"s/’/\\'/g\" -e 's/。 */. /g' \\\n -e 's/…/\\.\\.\\./g' |\nsed \"s/^/>>$2<< /\"";
        assert_eq!(after(listing, text), "it's...【５％】. 好\u{200b}吗？");
        let calling = "$T/replace-unicode-punctuation.perl |\n$T/remove-non-printing-char.perl";
        assert_eq!(after(calling, text), "it's...[5%]. 好 吗?");
    }
}
