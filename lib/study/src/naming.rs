//! From a tag, which may be any text, to a name that every store accepts.
//!
//! Archiving a study starts the tag's next generation, under the name `NAME~N`. Nothing is renamed, so a node that
//! wakes up late can only write to the study that it was working on.

use xxhash_rust::xxh3::xxh3_64;

const READABLE_LENGTH: usize = 64;

/// The tag itself if it is plain; else what is plain of it, and a hash.
fn stem(tag: &str) -> String {
    let is_plain =
        |index: usize, letter: char| letter.is_ascii_alphanumeric() || (index > 0 && "-_.".contains(letter));
    let letters = tag.chars().enumerate().take(READABLE_LENGTH);
    let readable: String =
        letters.map(|(index, letter)| if is_plain(index, letter) { letter } else { '_' }).collect();
    if readable == tag && !tag.is_empty() {
        readable
    } else {
        format!("{readable}+{:016x}", xxh3_64(tag.as_bytes()))
    }
}

/// The store's name for one generation of a tag.
pub(crate) fn name_of(tag: &str, generation: u32) -> String {
    if generation == 0 { stem(tag) } else { format!("{}~{generation}", stem(tag)) }
}

/// The generation in a store's name.
pub(crate) fn generation_of(name: &str) -> u32 {
    name.rsplit_once('~').and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
}

/// The generations of `tag` among a store's `names`, oldest first.
pub(crate) fn generations(tag: &str, names: &[String]) -> Vec<u32> {
    let stem = stem(tag);
    let related = names.iter().filter(|name| name.starts_with(&stem));
    let mut found: Vec<u32> = related
        .filter_map(|name| Some(generation_of(name)).filter(|&number| *name == name_of(tag, number)))
        .collect();
    found.sort_unstable();
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn any_tag_gets_its_own_harmless_name() {
        let long = "x".repeat(300);
        let tags = ["a", "a~1", "a/b", "a_b", "..", "../a", "", "$ne", "тег", "a\0", &long, &long[1..]];
        let names: HashSet<String> = tags.iter().flat_map(|tag| [name_of(tag, 0), name_of(tag, 1)]).collect();
        assert_eq!(names.len(), 2 * tags.len());
        for name in &names {
            assert!(name.len() < 100 && !name.starts_with('.'));
            assert!(name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.+~".contains(letter)));
        }
        assert_eq!(generations("a", &Vec::from_iter(names)), [0, 1]);
    }
}
