//! The kinds of trees that a fit tries, and what it may spend on them.
//!
//! The figures here were settled on the tables of `scripts/bench/defaults.py`.

use crate::{Objective, Pointwise, Settings, TreeSettings, TreeShape};

const PILOT_RATE: f64 = 0.3;
/// A recipe gets the rate at which so many trees go as far as its pilot did, within `RATES` or a multiple of them.
const PILOT_LENGTH_IN_TREES: f64 = 250.0;
const RATES: [f64; 2] = [0.03, 0.12];
const MOST_TREES: usize = 1000;
/// More than `FEWEST_FOLDS` are fitted only as far as so many trees go.
const FOLD_TREES: usize = 2500;
const FEWEST_FOLDS: usize = 3;
/// A recipe whose pilot's loss is so many times the best one's would get no weight.
const HOPELESS: f64 = 1.15;
/// Best-first trees start faster than the others and end sooner, so their pilots rank as if their loss were this much higher.
const HEAD_START: f64 = 0.02;
/// From so many rows on one recipe stands alone. No average then evens out its noise, so it takes smaller steps.
const SOLE_RECIPE_ROWS: u64 = 400_000;
const SOLE_RATES: [f64; 2] = [0.03, 0.07];

/// What a table's size allows.
pub struct Scale {
    rows: u64,
    /// How many folds are fitted.
    pub folds: usize,
    /// The trees between two measures.
    pub stride: usize,
    most_recipes: usize,
    pilot_trees: usize,
}

/// A kind of trees, whose rate is still open.
#[derive(Clone, Copy)]
pub struct Recipe {
    settings: TreeSettings,
    /// The least and the greatest rate.
    rates: [f64; 2],
}

impl Scale {
    pub fn of(rows: u64) -> Self {
        let (folds, most_recipes) = match rows {
            ..10_000 => (5, 3),
            10_000..30_000 => (3, 3),
            30_000..80_000 => (2, 2),
            80_000..SOLE_RECIPE_ROWS => (1, 2),
            _ => (1, 1),
        };
        let is_small = folds > 1;
        Self {
            rows,
            folds,
            stride: if is_small { 5 } else { 2 },
            most_recipes,
            pilot_trees: if is_small { 150 } else { 80 },
        }
    }

    /// How many folds to fit, if each takes so many `trees`. Long sequences average out their own chance, so they gain
    /// less from more.
    pub fn folds_for(&self, trees: usize) -> usize {
        (FOLD_TREES / trees).max(FEWEST_FOLDS).min(self.folds)
    }

    /// What the user has `given` holds for all of them.
    pub fn recipes(&self, given: &Settings, objective: &Objective) -> Vec<Recipe> {
        // Other losses take a quantile of a leaf, or steps that a single row makes wild.
        let is_smooth = matches!(
            objective,
            Objective::Classes | Objective::Pointwise(Pointwise::Squared | Pointwise::Logistic)
        );
        let usual = TreeSettings {
            n_estimators: MOST_TREES,
            min_data_in_leaf: if is_smooth { 1 } else { 10 },
            reg_lambda: 0.5,
            early_stopping_rounds: 30,
            ..TreeSettings::default()
        };
        let recipe = |shape, max_leaves, rates, usual| Recipe {
            settings: given.over(TreeSettings { shape, max_leaves, ..usual }),
            rates,
        };
        let levels = match self.rows {
            ..3000 => 6,
            3000..80_000 => 7,
            _ => 8,
        };

        let rates = if self.rows < SOLE_RECIPE_ROWS { RATES } else { SOLE_RATES };
        let mut recipes = vec![recipe(TreeShape::Symmetric, 1 << levels, rates, usual)];
        if self.rows < 80_000 {
            recipes.push(recipe(TreeShape::Random, 6, RATES.map(|rate| 2.0 * rate), usual));
        }
        if self.rows < 30_000 {
            recipes.push(recipe(TreeShape::Random, 32, RATES, usual));
        }
        if self.rows >= 10_000 {
            let usual = TreeSettings { min_data_in_leaf: 20, feature_fraction: 0.7, ..usual };
            recipes.push(recipe(
                TreeShape::BestFirst,
                1 << (levels - 1),
                RATES.map(|rate| rate / 1.5),
                usual,
            ));
        }
        recipes
    }

    /// The settings of the recipes that are worth their cost, each with about the trees that it will take. Each of the
    /// `pilots` has the sum of the rates of the trees that helped it, and its loss.
    pub fn after_pilots(
        &self,
        mut pilots: Vec<(Recipe, f64, f64)>,
        given: &Settings,
    ) -> Vec<(TreeSettings, usize)> {
        for (recipe, _, loss) in &mut pilots {
            *loss +=
                if recipe.settings.shape == TreeShape::BestFirst { HEAD_START * loss.abs() } else { 0.0 };
        }
        pilots.sort_by(|one, other| one.2.total_cmp(&other.2));
        let least = pilots[0].2;
        let hopeful = pilots
            .into_iter()
            .take(self.most_recipes)
            .filter(|(.., loss)| loss - least <= (HOPELESS - 1.0) * least.abs());
        let plan = |(recipe, length, _): (Recipe, f64, f64)| {
            let [lowest, highest] = recipe.rates;
            let rate = ((length / PILOT_LENGTH_IN_TREES).clamp(lowest, highest) * 1000.0).round() / 1000.0;
            let settings =
                TreeSettings { learning_rate: given.learning_rate.unwrap_or(rate), ..recipe.settings };
            // Smaller steps go further than a pilot's, and then it takes a while to see that they no longer help.
            let expected = (2.0 * length / settings.learning_rate) as usize + settings.early_stopping_rounds;
            (settings, expected.min(settings.n_estimators))
        };
        hopeful.map(plan).collect()
    }
}

impl Recipe {
    pub fn pilot(self, scale: &Scale) -> TreeSettings {
        TreeSettings {
            n_estimators: scale.pilot_trees,
            learning_rate: PILOT_RATE,
            early_stopping_rounds: 15,
            ..self.settings
        }
    }
}

/// What a forecast costs from so many `rounds` with these `settings`, in symmetric trees. A row has so many `sums`.
pub fn forecast_cost(settings: &TreeSettings, rounds: usize, sums: usize) -> f64 {
    let has_few_rules = settings.shape == TreeShape::Symmetric || settings.max_leaves <= 8;
    let of_tree = if has_few_rules { 1.0 } else { 1.0 + settings.max_leaves as f64 / 24.0 };
    // Many classes may take longer, as they give more.
    of_tree * rounds.max(1) as f64 * (sums as f64).sqrt()
}
