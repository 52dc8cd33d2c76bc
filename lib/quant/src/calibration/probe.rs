//! Runs two forms of a model side by side, and finds where they differ.
//!
//! At each of some tensors, the second form's value is compared with the first's, and then replaced by it. So a
//! difference shows where it arises and nowhere else, and rounding cannot grow from layer to layer.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use muster_tensor::{Array, Dtype};

use super::outputs::{Outputs, own_floats};
use crate::arrays::floats_of;
use crate::onnx::graph::Additions;
use crate::onnx::proto::{Graph, ValueInfo};
use crate::onnx::tensor::Element;
use crate::runtime::Runner;
use crate::samples::Batch;
use crate::{Model, Result, Runtime, Samples};

/// Of a float tensor's largest value. Less than this is lost in a step of int8.
const TOLERANCE: f32 = 1.0 / 256.0;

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

/// Runs forms of a model on the same samples, one at a time.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub runtime: &'a Runtime,
    pub samples: &'a Samples,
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
        let runner = Runtime { spins: false, optimises: false, ..runtime.clone() }.load(&model)?;
        Ok(Self { runner, own_names })
    }
}

/// What a comparison finds.
pub struct Compared {
    /// Among the tensors that were named, and the outputs.
    pub differing: BTreeSet<String>,
    /// The first model's.
    pub outputs: Outputs,
}

impl Probe<'_> {
    /// Lets `read` see each sample with its outputs: the model's own, and then the `exposed` tensors.
    pub fn run(
        self,
        model: &Model,
        exposed: &BTreeSet<&str>,
        mut read: impl FnMut(&Batch<'_>, &[Array<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut model = model.clone();
        let graph = model.graph_mut();
        seed(graph);
        let known: HashSet<String> =
            graph.input.iter().chain(&graph.output).map(|value| value.name.clone()).collect();
        let added = exposed.iter().copied().filter(|&name| !known.contains(name));
        graph.output.extend(added.map(ValueInfo::untyped));
        let mut runner = Runtime { spins: false, ..self.runtime.clone() }.load(&model)?;
        for batch in self.samples.batches(&runner.inputs, 1)?.into_iter().flatten() {
            let batch = batch?;
            runner.run(&batch, |outputs| read(&batch, outputs))?;
        }
        Ok(())
    }

    pub fn outputs_of(self, model: &Model) -> Result<Outputs> {
        let mut found = Vec::new();
        self.run(model, &BTreeSet::new(), |_, outputs| {
            found.extend(own_floats(model, outputs));
            Ok(())
        })?;
        Ok(found)
    }

    /// Runs `first` as the runtime does, and `second` node by node. Nodes of both must make the `tensors`.
    pub fn compare(self, first: &Model, second: &Model, tensors: &BTreeSet<&str>) -> Result<Compared> {
        let names: HashSet<&str> = first.graph().output.iter().map(|output| &*output.name).collect();
        let mut follower = None;
        let mut outputs = Vec::new();
        let mut gaps = BTreeMap::<String, Gap>::new();
        self.run(first, tensors, |batch, values| {
            outputs.extend(own_floats(first, values));
            let named = values.iter().filter(|array| tensors.contains(&*array.name));
            let given = Vec::from_iter(named.filter(|array| matches!(array.dtype, Dtype::F32 | Dtype::U8)));
            let Follower { runner, own_names } = match &mut follower {
                Some(follower) => follower,
                None => follower.insert(Follower::load(self.runtime, second, &given)?),
            };
            let arrays = batch.arrays.iter().chain(given).cloned().collect();
            runner.run(&Batch { arrays, ..*batch }, |theirs| {
                let theirs: HashMap<&str, _> = theirs.iter().map(|array| (&*array.name, array)).collect();
                for value in values {
                    let own = own_names.get(&value.name).map(String::as_str);
                    if let Some(name) = own.or(names.get(&*value.name).copied()) {
                        gaps.entry(value.name.clone()).or_default().add(value, theirs.get(name).copied());
                    }
                }
                Ok(())
            })
        })?;
        let differing = gaps.into_iter().filter(|(_, gap)| gap.widest > gap.allowed).map(|(name, _)| name);
        Ok(Compared { differing: differing.collect(), outputs })
    }
}
