//! Parts of a set of samples: a few to stand for all, and those that a search must not see.

use std::collections::{BTreeSet, HashSet};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Part, Samples, rows_of};
use crate::{Error, Result};

/// One sample in this many is held out of a search.
const HELD_OUT: usize = 3;

/// Samples to choose a model with, and others to judge it by. No sample is among both.
pub struct Division<'a> {
    #[allow(missing_docs)]
    pub search: Samples<'a>,
    #[allow(missing_docs)]
    pub held_out: Samples<'a>,
}

impl Part<'_> {
    /// A hash of a sample without its label, whatever the order of the tensors.
    fn identity(&self, row: usize) -> u64 {
        let label = self.labels().map(|labels| &labels.name);
        let arrays = self.arrays.iter().filter(|array| Some(&array.name) != label);
        let mut hashes = Vec::from_iter(arrays.map(|array| xxh3_64(&rows_of(array, &[row]).bytes)));
        hashes.sort_unstable();
        hashes.iter().fold(0, |hash, part| xxh3_64_with_seed(&part.to_le_bytes(), hash))
    }
}

impl<'a> Samples<'a> {
    /// `is_kept` sees each sample in turn, as its file's place and its row.
    fn filter(&self, mut is_kept: impl FnMut(usize, usize) -> bool) -> Self {
        let keep = |(part, rows): (usize, &Vec<usize>)| {
            rows.iter().copied().filter(|&row| is_kept(part, row)).collect()
        };
        Self { parts: self.parts, rows: self.rows.iter().enumerate().map(keep).collect() }
    }

    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        self.rows.iter().enumerate().flat_map(|(part, rows)| rows.iter().map(move |&row| (part, row)))
    }

    fn identities(&self) -> Vec<u64> {
        self.places().map(|(part, row)| self.parts[part].identity(row)).collect()
    }

    /// Up to `limit` of them, spread evenly, since files are often sorted by class or by length.
    pub fn at_most(&self, limit: usize) -> Self {
        let (count, mut place) = (self.count(), 0);
        let limit = limit.clamp(1, count);
        self.filter(|_, _| {
            place += 1;
            (place * limit + count / 2) / count != ((place - 1) * limit + count / 2) / count
        })
    }

    /// Up to `limit` of them, and one each of up to `shapes` shapes.
    pub(crate) fn varied(&self, limit: usize, shapes: usize) -> Self {
        let mut seen = HashSet::new();
        let firsts = self.filter(|part, _| {
            seen.insert(Vec::from_iter(self.parts[part].arrays.iter().map(|array| &array.shape[1..])))
        });
        let kept: HashSet<_> = self.at_most(limit).places().chain(firsts.at_most(shapes).places()).collect();
        self.filter(|part, row| kept.contains(&(part, row)))
    }

    /// Those that are not among `others`, if there are any.
    pub fn without(&self, others: &Samples<'_>) -> Option<Self> {
        let taken: HashSet<u64> = others.identities().into_iter().collect();
        let rest = self.filter(|part, row| !taken.contains(&self.parts[part].identity(row)));
        (rest.count() > 0).then_some(rest)
    }

    /// Holds out the `test` samples, or else a third of these. A sample's values decide its side, so that neither
    /// the order nor the files matter, and equal samples stay together.
    pub fn divide(&self, test: Option<&Self>) -> Result<Division<'a>> {
        if let Some(test) = test {
            let held_out = test.without(self).ok_or_else(|| {
                Error::file(
                    test.parts[0].path,
                    "the search sees all of these samples too; give others as --test",
                )
            })?;
            return Ok(Division { search: self.clone(), held_out });
        }
        let identities = self.identities();
        let distinct = BTreeSet::from_iter(&identities);
        let first_searched = distinct.iter().nth((distinct.len() / HELD_OUT).max(1)).ok_or_else(|| {
            Error::file(
                self.parts[0].path,
                "it has no two different samples, so none can be held out; add more",
            )
        })?;
        let side = |is_searched: bool| {
            let mut identities = identities.iter();
            self.filter(|_, _| (identities.next() >= Some(first_searched)) == is_searched)
        };
        Ok(Division { search: side(true), held_out: side(false) })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::metrics::tests::array;

    fn sides(values: &[f32], per_file: usize) -> [BTreeSet<u32>; 2] {
        let part =
            |values: &[f32]| Part { path: Path::new("x"), arrays: vec![array(&[values.len()], values)] };
        let parts = Vec::from_iter(values.chunks(per_file).map(part));
        let Division { search, held_out } = Samples::new(&parts).unwrap().divide(None).unwrap();
        assert_eq!(search.count() + held_out.count(), values.len());
        [search, held_out]
            .map(|side| side.places().map(|(part, row)| values[part * per_file + row] as u32).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn equal_samples_stay_together_in_any_order_and_any_files(
            values in prop::collection::vec(0..40_u8, 30..90), per_file in 1..20_usize,
        ) {
            let mut values = Vec::from_iter(values.into_iter().map(f32::from));
            let [search, held_out] = sides(&values, values.len());
            prop_assert!(search.is_disjoint(&held_out));
            prop_assert_eq!(held_out.len(), (search.len() + held_out.len()) / 3);
            values.sort_by(f32::total_cmp);
            prop_assert_eq!(sides(&values, per_file), [search, held_out]);
        }
    }
}
