//! Whether a search's winner may be luck, and whether the search is still getting anywhere.

use rand::SeedableRng;

use crate::model::{self, Data, MAX_POINTS, Model, Sample, Temper, Window};
use crate::space::Random;
use crate::{Observation, Space};

/// Fewer results cannot tell noise from the effect of the parameters.
const MIN_RESULTS: usize = 20;
/// The first results show what a typical point gives. Differences count as shares of its distance from the best.
const FIRST_RESULTS: usize = 5;
/// Scatter and gains below this share do not matter.
const NEGLIGIBLE: f64 = 0.01;
/// One more trial may be expected to gain this share of what is negligible.
const HOPE: f64 = 0.04;
/// The points at which the model is asked for hope.
const PROBES: usize = 500;

/// The state of a search with one objective.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    /// The standard deviation of the best costs that the parameters do not explain.
    pub scatter: f64,
    /// The places among the observations of the best ones, if several are within that scatter. The best is first.
    pub tied: Vec<usize>,
    /// Whether the latter half of the trials gained next to nothing, and the model expects no more anywhere.
    pub has_converged: bool,
}

impl Outlook {
    /// `None` with several objectives, or too few feasible results.
    pub fn of(space: &Space, observations: &[Observation]) -> Option<Self> {
        let cost = |seen: &Observation| {
            seen.score()
                .filter(|score| score.is_feasible() && score.costs.len() == 1)
                .map(|score| score.costs[0])
        };
        let mut results =
            Vec::from_iter(observations.iter().enumerate().filter_map(|(at, seen)| Some((at, cost(seen)?))));
        if results.len() < MIN_RESULTS || !model::suits(space) {
            return None;
        }
        let best_by_half = results[..results.len() / 2].iter().map(|own| own.1).fold(f64::INFINITY, f64::min);
        let mut first = Vec::from_iter(results[..FIRST_RESULTS].iter().map(|own| own.1));
        first.sort_by(f64::total_cmp);
        results.sort_by(|one, other| one.1.total_cmp(&other.1));
        let best = results[0].1;
        let negligible = NEGLIGIBLE * (first[FIRST_RESULTS / 2] - best);

        let (window, data) = (Window::whole(space), Data::select(observations, MAX_POINTS, |_| true)?);
        let model = Model::fit(space, &window, Temper::Bold, None, &data)?;
        let (process, believed) =
            (&model.costs[0], model.believed.iter().filter(|score| score.is_feasible()));
        let (warp, incumbent) = (process.warp(), believed.map(|score| score.costs[0]).reduce(f64::min)?);
        let unwarped = |difference: f64| warp.undo(incumbent) - warp.undo(incumbent - difference);
        let scatter = unwarped(process.noise_sd());
        let tied = results.iter().take_while(|own| scatter > negligible && own.1 - best < 2.0 * scatter);
        let tied = Vec::from_iter(tied.map(|own| own.0));

        let random = &mut Random::seed_from_u64(0);
        let probes = Vec::from_iter((0..PROBES).map(|_| space.random_point(random)));
        let beliefs = process.beliefs(model.embedding.rows(&Sample::finals(&probes)).as_ref());
        let hope = unwarped(beliefs.iter().map(|belief| belief.gain_below(incumbent)).fold(0.0, f64::max));
        let has_converged = results.len() >= 2 * MIN_RESULTS
            && best_by_half - best <= negligible.max(scatter)
            && hope <= HOPE * negligible.max(scatter);
        Some(Self { scatter, tied: if tied.len() > 1 { tied } else { Vec::new() }, has_converged })
    }
}
