//! Finds the points that the acquisition rates highest: it draws many, and climbs from the best of them.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use super::acquisition::Acquisition;
use crate::model::Window;
use crate::sampler::tpe;
use crate::space::Random;
use crate::{Domain, Evidence, Point, Range, Space};

/// The first candidates.
const TPE_DRAWS: usize = 80;
const UNIFORM_DRAWS: usize = 20;
const NEIGHBOURS: usize = 150;
/// How many of the best trials or candidates get neighbours.
const PARENTS: usize = 5;
/// The longest move as a share of a window's side, and the shortest as a share of that.
const REACH: f64 = 0.3;
const SHORTEST_MOVE: f64 = 0.01;
/// The best candidates that climb, beside the best trial. Each step is half as long as the last.
const CLIMBERS: usize = 2;
const CLIMBING_STEPS: i32 = 4;
/// Rounds of neighbours at the end, which follow a valley that runs along no axis.
const POLISHING_ROUNDS: usize = 3;
/// A step of a climb tries at most this many changes of one parameter, and joins at most so many.
const MAX_CHANGES: usize = 48;
const MAX_JOINED: usize = 12;

/// A point with the log of its promise.
type Rated = (f64, Point);
/// An axis and a coordinate on it.
type Change = (usize, f64);

fn by_promise<T>(one: &(f64, T), other: &(f64, T)) -> std::cmp::Ordering {
    other.0.total_cmp(&one.0)
}

/// Moves within a window.
struct Walker<'a> {
    space: &'a Space,
    window: &'a Window,
    acquisition: &'a Acquisition<'a>,
    random: &'a mut Random,
    rated: Vec<Rated>,
}

/// The coordinate that lies so many of the window's widths from `at`.
fn shifted(window: &Window, axis: usize, range: &Range, at: f64, widths: f64) -> f64 {
    let (low, high) = window.side(axis);
    range.snap(range.moved(at, widths * (high - low)).clamp(low, high))
}

fn drawn(window: &Window, axis: usize, domain: &Domain, random: &mut Random) -> f64 {
    let (low, high) = window.side(axis);
    domain.coordinate_at(low + random.random::<f64>() * (high - low))
}

impl Walker<'_> {
    /// A few parameters or all are moved, by a distance that is log-uniform up to `reach`.
    fn neighbour(&mut self, from: &Point, reach: f64) -> Point {
        let (random, axes) = (&mut *self.random, from.len() as f64);
        let share = axes.powf(random.random::<f64>() - 1.0);
        let distance = reach * SHORTEST_MOVE.powf(random.random());
        let certain = random.random_range(0..from.len());
        self.space.point_from(|axis, domain| match domain {
            _ if from[axis].is_nan() => drawn(self.window, axis, domain, random),
            Domain::Choices(choices) if axis == certain || random.random_bool(share.min(2.0 / axes)) => {
                (from[axis] + random.random_range(1..choices.len().max(2)) as f64) % choices.len() as f64
            }
            Domain::Range(range) if axis == certain || random.random_bool(share) => {
                let widths = distance * random.sample::<f64, _>(StandardNormal);
                // A number with steps often stays, or every neighbour would be a far one.
                let stays = range.count().is_some()
                    && axis != certain
                    && range.snap(from[axis] + widths) == from[axis];
                if stays && random.random_bool(0.5) {
                    from[axis]
                } else {
                    shifted(self.window, axis, range, from[axis], widths)
                }
            }
            _ => from[axis],
        })
    }

    /// Rates `count` neighbours of `parents`, of which the first ones get the most.
    fn try_neighbours(&mut self, parents: &[Point], count: usize, reach: f64) {
        let child = |_| {
            let parent = &parents[(self.random.random::<f64>().powi(3) * parents.len() as f64) as usize];
            self.neighbour(parent, reach)
        };
        let children = (0..count).map(child).collect();
        self.rated.extend(self.acquisition.rate(children));
    }

    fn best(&mut self, count: usize) -> Vec<Rated> {
        self.rated.sort_by(by_promise);
        self.rated.iter().take(count).cloned().collect()
    }

    /// Other choices, a step either way, and the ends of each range, where real optima often lie.
    fn changes(&mut self, from: &Point, reach: f64) -> Vec<Change> {
        let mut changes = Vec::new();
        for (axis, parameter) in
            self.space.parameters().iter().enumerate().filter(|(axis, _)| !from[*axis].is_nan())
        {
            let mut places: Vec<f64> = match &parameter.domain {
                Domain::Choices(choices) => (0..choices.len()).map(|index| index as f64).collect(),
                Domain::Range(range) => {
                    let step = reach * self.random.random_range(0.5..1.5);
                    [-1.0, -step, step, 1.0]
                        .map(|by| shifted(self.window, axis, range, from[axis], by))
                        .into()
                }
            };
            places.dedup();
            changes.extend(places.into_iter().filter(|&to| to != from[axis]).map(|to| (axis, to)));
        }
        changes.shuffle(self.random);
        changes.truncate(MAX_CHANGES);
        changes
    }

    fn changed(&mut self, from: &Point, changes: &[Change]) -> Point {
        self.space.point_from(|axis, domain| match changes.iter().find(|change| change.0 == axis) {
            Some(&(_, to)) => to,
            None if from[axis].is_nan() => drawn(self.window, axis, domain, self.random),
            None => from[axis],
        })
    }

    /// Tries changes of one parameter, then the best of them together, and returns the best point. Unlike a gradient,
    /// this serves choices, steps and conditions too.
    fn climb(&mut self, (promise, from): Rated, reach: f64) -> Rated {
        let changes = self.changes(&from, reach);
        let mut found =
            self.acquisition.rate(changes.iter().map(|&one| self.changed(&from, &[one])).collect());
        let mut gains =
            Vec::from_iter(found.iter().map(|own| own.0).zip(changes).filter(|own| own.0 > promise));
        gains.sort_by(by_promise);
        let mut joined: Vec<Change> = Vec::new();
        for (_, change) in gains {
            if joined.len() < MAX_JOINED && joined.iter().all(|other| other.0 != change.0) {
                joined.push(change);
            }
        }
        found.extend(
            self.acquisition
                .rate((2..=joined.len()).map(|count| self.changed(&from, &joined[..count])).collect()),
        );
        let best =
            found.iter().min_by(|one, other| by_promise(one, other)).filter(|best| best.0 > promise).cloned();
        self.rated.extend(found);
        best.unwrap_or((promise, from))
    }
}

/// Candidates in `window`, the most promising first. A quick search tries about a quarter as many.
pub(super) fn ranked(
    evidence: &Evidence<'_>,
    window: &Window,
    acquisition: &Acquisition<'_>,
    is_quick: bool,
    random: &mut Random,
) -> Vec<Point> {
    let space = evidence.space;
    let mut points = Vec::from_iter(
        (0..UNIFORM_DRAWS).map(|_| space.point_from(|axis, own| drawn(window, axis, own, random))),
    );
    if !is_quick {
        let good = tpe::good_density(evidence);
        points.extend((0..TPE_DRAWS).map(|_| good.draw(random)).filter(|point| window.holds(space, point)));
    }
    let leaders = Vec::from_iter(acquisition.leaders().take(PARENTS).cloned());
    let mut walker = Walker { space, window, acquisition, random, rated: acquisition.rate(points) };
    walker.try_neighbours(&leaders, if is_quick { NEIGHBOURS / 3 } else { NEIGHBOURS }, REACH);
    let mut climbers = walker.best(if is_quick { 1 } else { CLIMBERS });
    climbers.extend(acquisition.rate(leaders[..usize::from(!is_quick)].to_vec()));
    for climber in climbers {
        (0..CLIMBING_STEPS).fold(climber, |at, round| walker.climb(at, REACH * 0.5_f64.powi(round)));
    }
    for _ in 0..if is_quick { 0 } else { POLISHING_ROUNDS } {
        let parents = Vec::from_iter(walker.best(PARENTS).into_iter().map(|(_, point)| point));
        walker.try_neighbours(&parents, NEIGHBOURS / 3, REACH / 2.0);
    }
    walker.rated.sort_by(by_promise);
    walker.rated.into_iter().map(|(_, point)| point).collect()
}
