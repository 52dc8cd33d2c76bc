//! A model's means in LightGBM's text format, version 4. Its variances have no form there.

use std::collections::HashSet;
use std::fmt::Display;

use super::nodes::{Node, Nodes};
use crate::derived::{Derivation, Derived, mean_of};
use crate::model::{Leaf, Rule, Test, Tree};
use crate::{Link, Model, Schema};

/// The bits of a `decision_type`.
const CATEGORICAL: u8 = 1;
const MISSING_GOES_LEFT: u8 = 2;
const NAN_IS_MISSING: u8 = 8;

/// The columns that LightGBM is given: the features, and then what is derived from dates and texts. A category's mean
/// needs none, as a threshold on it is a set of categories.
struct Inputs<'a> {
    schema: &'a Schema,
    /// The column of each of the trees' inputs.
    columns: Vec<usize>,
}

impl<'a> Inputs<'a> {
    fn of(schema: &'a Schema) -> Self {
        let mut next = schema.features.len()..;
        let derived = schema
            .derived
            .iter()
            .map(|own| if has_column(own) { next.next().unwrap_or(0) } else { own.feature });
        Self { schema, columns: (0..schema.features.len()).chain(derived).collect() }
    }

    /// If `rule` tests categories: whether each of them passes.
    fn passing_categories(&self, rule: &Rule) -> Option<Vec<bool>> {
        let feature = &self.schema.features[self.schema.feature_behind(rule.feature)];
        let (common, categories) = (feature.categories.as_ref()?.len(), 0..feature.all_categories().count());
        let value = |category: usize| match rule
            .feature
            .checked_sub(self.schema.features.len())
            .map(|at| &self.schema.derived[at].rule)
        {
            Some(Derivation::Means(means)) => mean_of(means, category as f64),
            _ if category < common => category as f64,
            _ => f64::NAN,
        };
        Some(categories.map(|category| rule.passes(value(category))).collect())
    }
}

fn has_column(derived: &Derived) -> bool {
    !matches!(derived.rule, Derivation::Means(_))
}

impl Model {
    /// The text of a model from which LightGBM predicts the same means, or probabilities of classes.
    pub fn to_lightgbm(&self) -> String {
        let (features, names, classes) = (&self.schema.features, self.lightgbm_names(), self.sums_per_row());
        // The format has no start value, so the first tree of each class takes it.
        let stumps = vec![Tree { splits: Vec::new(), leaves: vec![Leaf::default()], growth: None }; classes];
        let (trees, inputs) =
            (if self.trees.is_empty() { &stumps } else { &self.trees }, Inputs::of(&self.schema));
        let trees: Vec<String> = (trees.iter().enumerate())
            .map(|(index, tree)| {
                let fields = tree_fields(tree, &inputs, self.starts().get(index).copied().unwrap_or(0.0));
                format!("Tree={index}\n{fields}\n\n")
            })
            .collect();
        let objective = match self.link {
            _ if classes > 1 => &format!("multiclass num_class:{classes}"),
            Link::Identity => "regression",
            Link::Log => "poisson",
            Link::Logit => "binary sigmoid:1",
        };
        let range = |column: usize| match features.get(column).filter(|feature| feature.categories.is_some())
        {
            Some(feature) => (0..feature.all_categories().count())
                .fold("-1".to_owned(), |codes, code| codes + ":" + &code.to_string()),
            None => "[-inf:inf]".to_owned(),
        };
        let categorical = features.iter().filter(|feature| feature.categories.is_some());
        let categories = Vec::from_iter(categorical.map(|feature| Vec::from_iter(feature.all_categories())));
        [
            format!(
                "tree\nversion=v4\nnum_class={classes}\nnum_tree_per_iteration={classes}\nlabel_index=0\n"
            ),
            field("max_feature_idx", [names.len() - 1]),
            field("objective", [objective]),
            field("feature_names", &names),
            field("feature_infos", (0..names.len()).map(range)),
            field("tree_sizes", trees.iter().map(String::len)),
            format!(
                "\n{}end of trees\n\npandas_categorical:{}\n",
                trees.concat(),
                serde_json::json!(categories)
            ),
        ]
        .concat()
    }

    /// The names of the columns that LightGBM is to be given: the features, and then what is derived from dates and texts.
    /// They are as LightGBM allows them: all different, and with `_` for spaces and JSON's signs.
    pub fn lightgbm_names(&self) -> Vec<String> {
        let is_barred =
            |letter: char| letter.is_whitespace() || letter.is_control() || "\",:[]{}\\=".contains(letter);
        let is_allowed = |name: &str| !name.is_empty() && !name.contains(is_barred);
        let mut taken: HashSet<String> =
            self.schema.names().filter(|name| is_allowed(name)).map(str::to_owned).collect();
        let allowed = |(name, is_kept): (String, bool)| {
            let mut mended = name.replace(is_barred, "_");
            while !is_kept && (mended.is_empty() || !taken.insert(mended.clone())) {
                mended.push('_');
            }
            mended
        };
        let derived = self
            .schema
            .derived
            .iter()
            .filter(|own| has_column(own))
            .map(|own| (own.name(&self.schema), false));
        self.schema
            .names()
            .map(|name| (name.to_owned(), is_allowed(name)))
            .chain(derived)
            .map(allowed)
            .collect()
    }
}

fn field(key: &str, values: impl IntoIterator<Item = impl Display>) -> String {
    format!("{key}={}\n", Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(" "))
}

/// All its digits. LightGBM's reader does not take subnormal numbers.
fn number(value: f64) -> String {
    format!("{:?}", if value.is_subnormal() { 0.0 } else { value })
}

/// A rule in LightGBM's terms, where a value goes left if it is at most the threshold, or is in a set.
struct Decision {
    kind: u8,
    /// For a set, its position among the tree's sets.
    threshold: String,
    /// Whether the rows that pass the rule go right.
    is_mirrored: bool,
}

impl Decision {
    fn new(rule: &Rule, inputs: &Inputs, sets: &mut Vec<Vec<u32>>) -> Self {
        let categories = inputs.passing_categories(rule);
        let (&Test::Below(threshold), None) = (&rule.test, &categories) else {
            // A missing or unknown category always goes right there.
            let (is_mirrored, passes) = (rule.missing_passes, categories.unwrap_or_default());
            let mut set = vec![0; passes.len().div_ceil(32).max(1)];
            for code in (0..passes.len()).filter(|&code| passes[code] != is_mirrored) {
                set[code / 32] |= 1 << (code % 32);
            }
            sets.push(set);
            return Self {
                kind: CATEGORICAL | NAN_IS_MISSING,
                threshold: (sets.len() - 1).to_string(),
                is_mirrored,
            };
        };
        // Nothing is below −∞, and everything is at most ∞.
        let is_mirrored = threshold == f64::NEG_INFINITY;
        let at_most = match threshold.next_down() {
            _ if is_mirrored => f64::INFINITY,
            tiny if tiny.is_subnormal() && tiny < 0.0 => -f64::MIN_POSITIVE,
            at_most => at_most,
        };
        let missing = if rule.missing_passes == is_mirrored { 0 } else { MISSING_GOES_LEFT };
        Self { kind: NAN_IS_MISSING | missing, threshold: number(at_most), is_mirrored }
    }
}

fn tree_fields(tree: &Tree, inputs: &Inputs, start: f64) -> String {
    let nodes = Nodes::of(tree);
    let mut sets = Vec::new();
    let rules = tree.splits.iter().map(|split| &split.rule);
    let decisions = Vec::from_iter(rules.map(|rule| Decision::new(rule, inputs, &mut sets)));
    let children = |is_right: bool| {
        let child = move |(children, decision): (&[Node; 2], &Decision)| match children
            [usize::from(is_right != decision.is_mirrored)]
        {
            Node::Split(split) => split as i64,
            Node::Leaf(leaf) => !(leaf as i64),
        };
        nodes.children.iter().zip(&decisions).map(child)
    };
    // LightGBM counts only splits with a gain above 0, which it holds in 32 bits.
    let gain = |split: usize| {
        let growth = tree.growth.as_ref();
        let gain = growth.map_or(1.0, |growth| f64::from(growth.gains[split]) * growth.gradient.powi(2));
        format!("{:?}", (gain as f32).clamp(1e-37, 1e38))
    };
    let mut fields = vec![
        field("num_leaves", [tree.leaves.len()]),
        field("num_cat", [sets.len()]),
        field("split_feature", tree.splits.iter().map(|split| inputs.columns[split.rule.feature])),
        field("split_gain", (0..tree.splits.len()).map(gain)),
        field("threshold", decisions.iter().map(|decision| &decision.threshold)),
        field("decision_type", decisions.iter().map(|decision| decision.kind)),
        field("left_child", children(false)),
        field("right_child", children(true)),
        field("leaf_value", tree.leaves.iter().map(|leaf| number(start + leaf.step))),
    ];
    if tree.growth.is_some() {
        // LightGBM's SHAP values need these.
        let rows = |node| nodes.rows(node).unwrap_or(0).min(i32::MAX as u64);
        fields.push(field("leaf_count", (0..tree.leaves.len()).map(Node::Leaf).map(rows)));
        fields.push(field("internal_count", (0..tree.splits.len()).map(Node::Split).map(rows)));
    }
    if !sets.is_empty() {
        let ends = sets.iter().scan(0, |end, set| {
            *end += set.len();
            Some(*end)
        });
        fields.push(field("cat_boundaries", [0].into_iter().chain(ends)));
        fields.push(field("cat_threshold", sets.iter().flatten()));
    }
    fields.concat() + "is_linear=0\nshrinkage=1\n"
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Simd;
    use crate::inspect::samples;

    /// With `MUSTER_BLESS` set, this writes the exports, for `scripts/oracles/lightgbm_export.py` to predict from.
    #[test]
    fn lightgbm_predicted_the_same_means_from_these_exports() {
        let awkward = samples::awkward();
        for (name, model) in [
            ("identity", awkward.clone()),
            ("log", Model { link: Link::Log, trees: awkward.trees[..2].to_vec(), ..awkward.clone() }),
            ("logit", Model { link: Link::Logit, trees: awkward.trees[1..].to_vec(), ..awkward.clone() }),
            ("treeless", Model { trees: Vec::new(), ..awkward.clone() }),
        ] {
            let export = samples::lightgbm_folder().join(name).with_extension("txt");
            if std::env::var_os("MUSTER_BLESS").is_some() {
                fs::write(&export, model.to_lightgbm()).unwrap();
                continue;
            }
            assert_eq!(model.to_lightgbm(), fs::read_to_string(&export).unwrap());
            let forecasts = model.apply(&samples::awkward_rows(&model), Simd::available()[0]);
            let means = fs::read_to_string(export.with_extension("means")).unwrap();
            assert_eq!(means.lines().count(), forecasts.len());
            for (mean, forecast) in means.lines().zip(forecasts) {
                assert!((mean.parse::<f64>().unwrap() / forecast.mean - 1.0).abs() < 1e-15, "{name}: {mean}");
            }
        }
    }

    #[test]
    fn mended_names_give_way_to_those_that_were_allowed() {
        assert_eq!(samples::awkward().lightgbm_names(), ["größe_m²_", "größe_m²", "__kind___a_b_"]);
    }

    #[test]
    fn the_longest_chain_needs_no_stack() {
        assert!(samples::chain().to_lightgbm().contains("num_leaves=65536\n"));
    }
}
