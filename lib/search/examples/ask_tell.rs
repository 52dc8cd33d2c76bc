//! Searches in memory, for a program that answers through a pipe. `scripts/bench/run tuning` tries ideas with it.
//!
//! Each line of standard input is a request, and gets one line in answer.

use std::error::Error;
use std::io;

use muster_search::{Criterion, Direction, Goal, Metrics, Objective, Params, Pruner, Search, Space};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// Starts a search that minimises the `objectives`, and may learn from `earlier` results.
    Begin {
        space: Space,
        objectives: Vec<String>,
        seed: u64,
        pruner: Option<Pruner>,
        earlier: Option<Vec<(Params, Metrics)>>,
    },
    /// Gives a new trial's index and point.
    Ask,
    /// Plays a trial's progress, a step at a time. Gives the step at which it was pruned, if it was.
    Report(usize, Vec<Metrics>),
    /// Ends a trial.
    Tell(usize, Metrics),
}

fn answer(request: Request, current: &mut Option<Search>) -> Result<Value, &'static str> {
    Ok(match (request, current) {
        (Request::Begin { space, objectives, seed, pruner, earlier }, current) => {
            let criteria = objectives.into_iter().map(|name| Criterion::new(name, Direction::Minimize));
            let goal = Goal { objective: Objective::Metrics(criteria.collect()), constraints: [].into() };
            let search = current.insert(Search::new(space, goal, seed));
            search.pruner = pruner;
            search.warm_from(&earlier.unwrap_or_default());
            Value::Null
        }
        (_, None) => return Err("begin a search first"),
        (Request::Ask, Some(search)) => {
            json!(search.ask().map(|index| (index, &search.trials()[index].params)))
        }
        (Request::Report(index, steps), Some(search)) => {
            let stop =
                (1..).zip(&steps).find(|&(step, numbers)| search.report(index, f64::from(step), numbers));
            json!(stop.map(|(step, _)| step))
        }
        (Request::Tell(index, metrics), Some(search)) => {
            search.tell(index, metrics);
            Value::Null
        }
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut search = None;
    for line in io::stdin().lines() {
        println!("{}", answer(serde_json::from_str(&line?)?, &mut search)?);
    }
    Ok(())
}
