//! Suggestions for misspelt names, so that every error offers them in the same words.

/// How many insertions, deletions, changes and swaps lie between two names, letter case aside.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}

/// The candidate that `name` most likely misspells: another letter case, or a few edits away.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed_edits = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|candidate| (edits(name, candidate), candidate))
        .filter(|&(edits, _)| edits <= allowed_edits)
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, candidate)| candidate)
}

/// The end of an error about an unknown name: the nearest one, or else the first few that exist.
pub fn advice<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(name, candidates.iter().copied()) {
        Some(near) => format!("did you mean {near:?}?"),
        None if candidates.is_empty() => "there are none to choose from".to_owned(),
        None if candidates.len() <= LISTED => format!("choose from: {}", candidates.join(", ")),
        None => {
            format!("choose from: {} and {} more", candidates[..LISTED].join(", "), candidates.len() - LISTED)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_swaps_and_other_letter_cases() {
        assert_eq!(nearest("laeves", ["lr", "leaves"]), Some("leaves"));
        assert_eq!(nearest("PRICE", ["price", "prize"]), Some("price"));
        assert_eq!(nearest("momentum", ["lr", "leaves"]), None);
    }

    #[test]
    fn lists_the_names_when_none_is_near() {
        assert_eq!(advice("momentum", ["lr", "leaves"]), "choose from: lr, leaves");
        assert_eq!(advice("leafs", ["lr", "leaves"]), "did you mean \"leaves\"?");
    }
}
