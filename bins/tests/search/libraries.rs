//! A Rust program's search, beside that of the tools.

use muster_search::{Direction, Goal, Metrics, Params, Search, Space, metrics};
use muster_study::{Config, Connection, Study, Worker, store::Address};
use serde_json::{Value, json};

use crate::lab::{ECHO, Lab, X, column};

on_both_stores!(a_closure_goes_on_with_a_pipelines_study_and_gets_the_points_of_a_search_in_memory);

fn loss(params: &Params) -> Metrics {
    metrics([("loss", params["x"].as_f64().unwrap())])
}

fn a_closure_goes_on_with_a_pipelines_study_and_gets_the_points_of_a_search_in_memory(lab: &Lab) {
    lab.json(&format!("tpe-suggest {X} 12 --seed 5 --follow | {ECHO}; tpe-study extend 4"));
    let connection =
        Connection::open(Address::parse(&lab.store).unwrap(), std::sync::Arc::new(|_| ())).unwrap();
    let mut study = Study::join(&connection, &lab.tag, &Config::default()).unwrap();
    study.optimize(Worker::new("program"), |params| Ok(loss(params))).unwrap();

    let space = Space::from_shorthand(&["x=0.0..1"]).unwrap();
    let mut search = Search::new(space, Goal::new("loss", Direction::Minimize), 5);
    search.run(16, loss);
    let points: Value = search.trials().iter().map(|trial| trial.params.clone()).collect();
    assert_eq!(column(&lab.trials(), "/params"), points);

    study.extend(&muster_study::Extension { trials: Some(1), ..Default::default() }).unwrap();
    study.optimize(Worker::new("program"), |_| Err("out of memory".into())).unwrap();
    let last = lab.trials().pop().unwrap();
    assert_eq!([&last["state"], &last["error"]], [&json!("failed"), &json!("out of memory")]);
}
