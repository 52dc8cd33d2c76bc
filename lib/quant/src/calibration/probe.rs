//! Runs two forms of a model side by side, and finds where they differ.
//!
//! At each of some tensors, the second form's value is compared with the first's, and then replaced by it. So a
//! difference shows where it arises and nowhere else, and rounding cannot grow from layer to layer.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use muster_tensor::{Array, Dtype};

use crate::Result;
use crate::metrics::floats_of;
use crate::onnx::Model;
use crate::onnx::graph::Additions;
use crate::onnx::proto::{Graph, ValueInfo};
use crate::onnx::tensor::Element;
use crate::runtime::{Runner, Runtime};
use crate::samples::{Batch, Samples};

/// Of a float tensor's largest value. Less than this is lost in a step of int8.
const TOLERANCE: f32 = 1.0 / 256.0;

/// The values of a model's float outputs, sample after sample.
pub type Outputs = Vec<Vec<Vec<f32>>>;

/// Makes random nodes draw the same numbers in every session.
fn seed(graph: &mut Graph) {
    for node in &mut graph.node {
        match node.operator() {
            _ if node.find("seed").is_some() => {}
            "Dropout" if !node.input_at(2).is_empty() => node.set_integer("seed", 1),
            "Bernoulli" | "Multinomial" | "RandomNormal" | "RandomNormalLike" | "RandomUniform"
            | "RandomUniformLike" => {
                let own = xxhash_rust::xxh3::xxh3_64(node.output.concat().as_bytes());
                node.set_float("seed", f32::from(own as u16));
            }
            _ => node.subgraphs_mut().for_each(seed),
        }
    }
}

/// Loads a model with these tensors among its outputs, after its own.
pub fn exposing<'a>(
    runtime: &Runtime,
    model: &Model,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Runner> {
    let mut model = model.clone();
    let graph = model.graph_mut();
    seed(graph);
    let known: HashSet<String> =
        graph.input.iter().chain(&graph.output).map(|value| value.name.clone()).collect();
    let added = names.into_iter().filter(|&name| !known.contains(name));
    graph.output.extend(added.map(ValueInfo::untyped));
    runtime.sharing_cores().load(&model)
}

fn own_floats(model: &Model, outputs: &[Array<'_>]) -> Vec<Vec<f32>> {
    let own: HashSet<&str> = model.graph().output.iter().map(|output| &*output.name).collect();
    outputs.iter().filter(|array| own.contains(&*array.name)).filter_map(floats_of).map(Into::into).collect()
}

/// Runs a model on one sample at a time.
pub fn outputs_of(runtime: &Runtime, model: &Model, samples: &Samples<'_>) -> Result<Outputs> {
    let mut runner = exposing(runtime, model, [])?;
    let batches = samples.batches(runner.inputs(), 1)?;
    batches.map(|batch| runner.run(&batch?, |outputs| Ok(own_floats(model, outputs)))).collect()
}

/// The mean over samples and outputs of the squared error, over the variance.
pub fn relative_error(exact: &Outputs, found: &Outputs) -> f64 {
    let of_output = |(exact, found): (&Vec<f32>, &Vec<f32>)| {
        let mean = exact.iter().map(|&value| f64::from(value)).sum::<f64>() / exact.len().max(1) as f64;
        let spread: f64 = exact.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum();
        let squares = exact.iter().zip(found).map(|(&exact, &found)| f64::from(exact - found).powi(2));
        // A single number has no spread, and an output whose shape changed is wholly wrong.
        let error = squares.sum::<f64>() / if spread > 0.0 { spread } else { 1.0 + mean * mean };
        if exact.len() == found.len() && error.is_finite() { error } else { 1.0 }
    };
    let errors: Vec<f64> = exact.iter().flatten().zip(found.iter().flatten()).map(of_output).collect();
    errors.iter().sum::<f64>() / errors.len().max(1) as f64
}

/// How far two forms of a tensor lie apart, over all samples.
#[derive(Default)]
struct Gap {
    widest: f32,
    allowed: f32,
}

impl Gap {
    fn add(&mut self, one: &Array<'_>, other: Option<&Array<'_>>) {
        let Some(other) = other.filter(|other| (one.dtype, &one.shape) == (other.dtype, &other.shape)) else {
            self.widest = f32::INFINITY;
            return;
        };
        if let Some((ones, others)) = floats_of(one).zip(floats_of(other)) {
            for (&one, &other) in ones.iter().zip(&*others) {
                if one.is_finite() && other.is_finite() {
                    self.widest = self.widest.max((one - other).abs());
                    self.allowed = self.allowed.max(TOLERANCE * one.abs());
                } else if one != other && !(one.is_nan() && other.is_nan()) {
                    self.widest = f32::INFINITY;
                }
            }
            return;
        }
        // A code may be rounded the other way.
        self.allowed = f32::from(one.dtype == Dtype::U8);
        let steps = one.bytes.iter().zip(&*other.bytes).map(|(one, &other)| one.abs_diff(other)).max();
        self.widest = self.widest.max(steps.unwrap_or(0).into());
    }
}

/// A model that takes some of its inner tensors as inputs, and gives its own values for them under other names.
struct Follower {
    runner: Runner,
    own_names: HashMap<String, String>,
}

impl Follower {
    fn load(runtime: &Runtime, model: &Model, given: &[&Array<'_>]) -> Result<Self> {
        let mut model = model.clone();
        let graph = model.graph_mut();
        seed(graph);
        let mut additions = Additions::to(graph);
        let own_names: HashMap<String, String> =
            given.iter().map(|array| (array.name.clone(), additions.name(&array.name, "own"))).collect();
        for output in graph.node.iter_mut().flat_map(|node| &mut node.output) {
            own_names.get(output).into_iter().for_each(|own| output.clone_from(own));
        }
        graph.value_info.retain(|info| !own_names.contains_key(&info.name));
        graph.output.retain(|output| !own_names.contains_key(&output.name));
        for array in given {
            let element = if array.dtype == Dtype::U8 { u8::CODE } else { f32::CODE };
            graph.input.push(ValueInfo::of_any_shape(&array.name, element));
            graph.output.push(ValueInfo::untyped(&own_names[&array.name]));
        }
        Ok(Self { runner: runtime.sharing_cores().literal().load(&model)?, own_names })
    }
}

/// What a comparison finds.
pub struct Compared {
    /// Among the tensors that were named, and the outputs.
    pub differing: BTreeSet<String>,
    /// The first model's.
    pub outputs: Outputs,
}

/// Runs `first` as `runtime` does, and `second` node by node. Nodes of both must make the `tensors`.
pub fn compare(
    runtime: &Runtime,
    [first, second]: [&Model; 2],
    tensors: &BTreeSet<&str>,
    samples: &Samples<'_>,
) -> Result<Compared> {
    let mut leader = exposing(runtime, first, tensors.iter().copied())?;
    let (mut follower, mut outputs) = (None, Vec::new());
    let mut gaps = BTreeMap::<String, Gap>::new();
    for batch in samples.batches(leader.inputs(), 1)? {
        let batch = batch?;
        leader.run(&batch, |values| {
            outputs.push(own_floats(first, values));
            let is_given = |array: &&Array<'_>| {
                tensors.contains(&*array.name) && matches!(array.dtype, Dtype::F32 | Dtype::U8)
            };
            let given = Vec::from_iter(values.iter().filter(is_given));
            let Follower { runner, own_names } = match &mut follower {
                Some(follower) => follower,
                None => follower.insert(Follower::load(runtime, second, &given)?),
            };
            let arrays = batch.arrays.iter().chain(given).cloned().collect();
            let outputs: HashSet<&str> = first.graph().output.iter().map(|output| &*output.name).collect();
            runner.run(&Batch { arrays, ..batch }, |theirs| {
                let theirs: HashMap<&str, _> = theirs.iter().map(|array| (&*array.name, array)).collect();
                for value in values {
                    let own = own_names.get(&value.name).map(String::as_str);
                    if let Some(name) = own.or(outputs.get(&*value.name).copied()) {
                        gaps.entry(value.name.clone()).or_default().add(value, theirs.get(name).copied());
                    }
                }
                Ok(())
            })
        })?;
    }
    let differing = gaps.into_iter().filter(|(_, gap)| gap.widest > gap.allowed).map(|(name, _)| name);
    Ok(Compared { differing: differing.collect(), outputs })
}
