//! The library as a Rust program uses it, beside the tools.

use std::io;

use muster_boost::{
    Action, Columns, Dataset, Error, Link, Loss, Machine, Model, Objective, Observer, Plan, Pointwise,
    Settings, Source, Values,
};
use muster_collective::Solo;

use crate::drawn::assert_alike;
use crate::scratch::{Scratch, generated, number};

/// Two features of numbers, one of them with gaps, one of words, a weight and a target.
fn columns() -> Vec<(String, Values)> {
    let rows = generated(400, 3);
    let numbers = |value: fn(&[f64]) -> f64| Values::Numbers(rows.iter().map(|row| value(row)).collect());
    let word = |row: &Vec<f64>| ["red", "green", "", "blue"][(4.0 * row[2]) as usize].to_owned();
    let columns = [
        ("size", numbers(|row| row[0])),
        ("age", numbers(|row| if row[1] < 0.1 { f64::NAN } else { row[1] })),
        ("colour", Values::Words(rows.iter().map(word).collect())),
        ("w", numbers(|row| 1.0 + (3.0 * row[1]).floor())),
        ("y", numbers(|row| row[3])),
    ];
    columns.map(|(name, values)| (name.to_owned(), values)).into()
}

fn table() -> Source {
    Source::from_columns(columns()).unwrap()
}

/// A folder that holds the same table as `t.csv`.
fn scratch() -> Scratch {
    let columns = columns();
    let cell = |values: &Values, row: usize| match values {
        Values::Numbers(numbers) => format!("{:?}", numbers[row]).replace("NaN", ""),
        Values::Words(words) => words[row].clone(),
    };
    let line = |row| Vec::from_iter(columns.iter().map(|(_, values)| cell(values, row))).join(",") + "\n";
    let scratch = Scratch::empty();
    scratch.write("t.csv", format!("size,age,colour,w,y\n{}", String::from_iter((0..400).map(line))));
    scratch
}

fn small(loss: Objective) -> Plan {
    Plan {
        loss,
        settings: Settings { n_estimators: Some(12), max_leaves: Some(5), ..Settings::default() },
        ..Plan::default()
    }
}

/// Poisson's loss, times a number for a surplus.
struct Counts(f64);

impl Loss for Counts {
    fn value(&self, prediction: f64, target: f64) -> f64 {
        prediction.exp() - target * prediction
    }

    fn gradient(&self, prediction: f64, target: f64) -> f64 {
        let slope = prediction.exp() - target;
        if slope > 0.0 { self.0 * slope } else { slope }
    }

    fn hessian(&self, prediction: f64, _: f64) -> f64 {
        prediction.exp()
    }

    fn link(&self) -> Link {
        Link::Log
    }
}

#[test]
fn arrays_give_the_model_and_the_forecasts_of_the_same_table_in_csv() {
    let scratch = scratch();
    let model = Plan::default().fit(Dataset::new(table(), "y").unwrap()).unwrap();
    assert!(model.to_bytes() == scratch.model("pgbm-fit --train t.csv --target y"));

    let forecasts = model.forecast(table()).unwrap();
    let lines = scratch.json("pgbm-predict --model model --input t.csv --quantiles 0.9");
    assert_eq!(lines.len(), forecasts.rows.len());
    for ((line, forecast), quantile) in lines.iter().zip(&forecasts.rows).zip(forecasts.quantiles(0.9)) {
        assert_eq!([number(line, "mean"), number(line, "sd")], [forecast.mean, forecast.sd]);
        assert_eq!(line["quantiles"][0], quantile);
    }
}

#[test]
fn a_loss_in_rust_is_weighted_and_calibrated_as_its_formula_is() {
    let scratch = scratch();
    let plan = small(Objective::custom(Counts(1.0)));
    let columns = Columns { target: Some("y".into()), weight: Some("w".into()), ..Columns::default() };
    let own = plan.fit(plan.load(table(), columns, &Solo).unwrap()).unwrap();
    // From a pipe, which cannot be read again once the formula is seen to want the column `w`.
    let formula = scratch.model(
        "cat t.csv | pgbm-fit --train - --target y --n-estimators 12 --max-leaves 5 \
         --loss 'w * (exp(pred) - y * pred)' --link log",
    );
    let [found, expected] = [own, Model::from_bytes(&formula).unwrap()]
        .map(|model| model.forecast(table()).unwrap().quantiles(0.9));
    assert_alike(&found, &expected, 1e-6);
}

/// Keeps its checkpoint in memory, and stops when no trees are left.
#[derive(Default)]
struct InMemory {
    checkpoint: Vec<u8>,
    trees_left: usize,
    found: Option<usize>,
}

impl Observer for InMemory {
    fn load_checkpoint(&mut self) -> io::Result<Vec<u8>> {
        Ok(self.checkpoint.clone())
    }

    fn found_checkpoint(&mut self, trees: Option<usize>) -> io::Result<()> {
        self.found = trees;
        Ok(())
    }

    fn next_action(&mut self) -> Action {
        let Some(left) = self.trees_left.checked_sub(1) else { return Action::Stop };
        self.trees_left = left;
        Action::GoOn
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> io::Result<()> {
        self.checkpoint = checkpoint.to_vec();
        Ok(())
    }
}

#[test]
fn a_checkpoint_resumes_only_with_the_loss_in_rust_that_made_it() {
    let fit = |factor, observer: &mut dyn Observer| {
        let plan = small(Objective::custom(Counts(factor)));
        let fitted = plan.fit_with(Dataset::new(table(), "y")?, None, Machine::default(), observer);
        fitted.map(|(model, _)| model.to_bytes())
    };
    let mut observer = InMemory { trees_left: 7, ..InMemory::default() };
    assert!(matches!(fit(1.0, &mut observer), Err(Error::Stopped { trees: 7 })));
    observer.trees_left = usize::MAX;
    for (factor, found) in [(1.0, Some(7)), (3.0, None)] {
        assert!(fit(factor, &mut observer).unwrap() == fit(factor, &mut ()).unwrap());
        assert_eq!(observer.found, found);
    }
}

#[test]
fn a_plan_that_does_not_fit_is_an_error_with_the_bad_value() {
    let error = |loss| small(loss).fit(Dataset::new(table(), "y").unwrap()).unwrap_err();
    let level = error(Objective::Pointwise(Pointwise::Quantile(5.0)));
    assert!(matches!(level, Error::Setting { name: "quantile", value: 5.0, .. }), "{level}");
    let expression = "size * (pred - y)^2".parse().unwrap();
    let unloaded = error(Objective::Expression { expression, link: Link::Identity, is_approximate: false });
    assert!(matches!(unloaded, Error::LoadedForAnotherPlan { .. }), "{unloaded}");
}
