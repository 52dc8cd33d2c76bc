//! Writes the graph: each integer node between DequantizeLinear and QuantizeLinear nodes, as runtimes expect it.

mod float;

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::grid::Grid;
use super::weights::{Float, Rounded};
use super::{Quantiser, siblings};
use crate::Result;
use crate::network::{Kind, Layer, Placement, Unit};
use crate::onnx::Model;
use crate::onnx::graph::{Additions, Index};
use crate::onnx::proto::{Node, Tensor, ValueInfo};
use crate::settings::Settings;

/// A layer's integer constants.
struct Constants {
    weights: Rounded,
    /// Codes and scales, for a node that takes a bias.
    bias: Option<(Vec<i32>, Vec<f32>)>,
}

struct Writer<'a> {
    index: &'a Index<'a>,
    grids: &'a HashMap<&'a str, Grid>,
    additions: Additions,
    nodes: Vec<Node>,
    /// Under which name integer nodes read each quantised tensor. Float nodes read the float one, where it exists.
    dequantised: HashMap<String, String>,
    /// The tensors that a runtime can trace back to a DequantizeLinear.
    traceable: HashSet<String>,
    /// By the place of an Add after a MatMul: that of its constant, and the corrected constant.
    corrected: HashMap<usize, (usize, String)>,
    /// The names of codes by their type, shape and hash, so that weights that layers share are stored once.
    stored: HashMap<(i32, Vec<i64>, u128), String>,
}

pub fn model(
    quantiser: &Quantiser<'_>,
    placement: &Placement<'_>,
    kept: &HashSet<usize>,
    grids: &HashMap<&str, Grid>,
    settings: &Settings,
) -> Result<Model> {
    let (network, graph) = (&quantiser.network, quantiser.network.model.graph());
    let index = &Index::new(graph);
    let round = |(unit, layer): (&Unit, &Layer)| {
        let node = &graph.node[unit.node];
        let [weights, bias] = [1, 2].map(|place| index.floats(node.input_at(place)).unwrap_or_default());
        if !weights.iter().chain(&bias).fold(true, |all, value| all & value.is_finite()) {
            return Err(network
                .model
                .fault(format!("the weights of {:?} are not all finite; export it again", layer.name)));
        }
        let input = quantiser.statistics.inputs.get(&layer.name);
        let means = input.map(|input| &input.means[..]).filter(|_| settings.bias_correction);
        let dilation = node
            .find("dilations")
            .and_then(|steps| steps.ints.iter().max())
            .map_or(1, |&step| step.clamp(1, 64));
        let float = Float {
            layer,
            weights: &weights,
            bias: &bias,
            input_means: means.unwrap_or_default(),
            input_scale: grids[&*unit.inputs[0]].scale,
            correlation: input.map_or(0.0, |input| (0..dilation).map(|_| input.correlation).product()),
        };
        let weights = float.round(settings);
        let takes_bias = !bias.is_empty() || (means.is_some() && node.operator() != "MatMul");
        Ok((unit.node, Constants { bias: takes_bias.then(|| float.round_bias(&weights)), weights }))
    };
    let layers = placement.units.par_iter().filter_map(|&unit| Some((unit, unit.layer()?)));
    let constants: HashMap<usize, Constants> = layers.map(round).collect::<Result<_>>()?;

    let mut writer = Writer {
        index,
        grids,
        additions: Additions::to(graph),
        nodes: Vec::new(),
        dequantised: HashMap::new(),
        traceable: HashSet::new(),
        corrected: HashMap::new(),
        stored: HashMap::new(),
    };
    graph.input.iter().for_each(|input| writer.after_float(&input.name));
    let units: HashMap<usize, &Unit> = placement.units.iter().map(|&unit| (unit.node, unit)).collect();
    let movements: HashSet<usize> =
        network.units.iter().filter(|unit| unit.kind == Kind::Movement).map(|unit| unit.node).collect();
    let groups = siblings::find(placement, index, |unit| {
        let weights = &constants[&unit.node].weights;
        network.allows_scales_per_channel()
            && weights.zero_point == 0
            && unit.layer().is_some_and(|layer| layer.shape[1..] == [weights.scales.len()])
    });
    let mut absorbed = HashSet::new();
    for (at, node) in graph.node.iter().enumerate() {
        match units.get(&at) {
            _ if absorbed.contains(&at) => {}
            Some(_) if groups.contains_key(&at) => {
                absorbed.extend(writer.joined_nodes(&groups[&at], &constants))
            }
            Some(unit) => {
                let writes_integers = placement.integer_outputs.contains(&*unit.output);
                absorbed.extend(unit.activation.filter(|_| writes_integers));
                writer.integer_node(unit, constants.get(&at), writes_integers);
            }
            None if kept.contains(&at) => writer.fenced_node(at, node.clone(), movements.contains(&at)),
            None => writer.float_node(at, node.clone(), movements.contains(&at)),
        }
    }
    let mut model = network.model.clone();
    writer.additions.apply(model.graph_mut(), writer.nodes);
    model.proto.producer_name = "muster onnx-quant".to_owned();
    model.proto.producer_version.clear();
    Ok(model)
}

impl Writer<'_> {
    /// Takes `from` to the grid of `tensor` and back, into `to`.
    fn round_trip(&mut self, tensor: &str, from: &str, to: &str) {
        let grid = self.grids[tensor];
        let scale = self.additions.constant(tensor, "scale", Tensor::scalar(grid.scale));
        let zero_point = self.additions.constant(tensor, "zero_point", Tensor::scalar(grid.zero_point));
        let codes = self.additions.name(tensor, "quantized");
        self.nodes.push(Node::new("QuantizeLinear", &[from, &scale, &zero_point], &codes));
        self.nodes.push(Node::new("DequantizeLinear", &[&codes, &scale, &zero_point], to));
        self.dequantised.insert(tensor.to_owned(), to.to_owned());
        self.traceable.insert(to.to_owned());
    }

    /// Quantises a tensor that was made in float, if an integer node reads it.
    fn after_float(&mut self, tensor: &str) {
        if self.grids.contains_key(tensor) {
            let dequantised = self.additions.name(tensor, "dequantized");
            self.round_trip(tensor, tensor, &dequantised);
        }
    }

    fn push_float(&mut self, node: Node) {
        let outputs = node.output.clone();
        self.nodes.push(node);
        outputs.iter().for_each(|output| self.after_float(output));
    }

    /// At fixed shapes, ONNX Runtime would fuse an Add and its MatMul into a Gemm, which stays in float.
    fn bias_operator(&self) -> &'static str {
        if self.index.graph.input.iter().all(ValueInfo::has_fixed_shape) { "Sum" } else { "Add" }
    }

    /// Writes one product, bias and split for a `group` of siblings. Returns the places of the nodes that these replace.
    fn joined_nodes(&mut self, group: &[&Unit], constants: &HashMap<usize, Constants>) -> Vec<usize> {
        let (nodes, layers) =
            (&self.index.graph.node, Vec::from_iter(group.iter().filter_map(|unit| unit.layer())));
        let matrices = Vec::from_iter(group.iter().map(|unit| &constants[&unit.node].weights));
        let scales = Vec::from_iter(matrices.iter().flat_map(|matrix| matrix.scales.iter().copied()));
        let (base, rows) = (&*layers[0].name, layers[0].shape[0]);
        let codes = Tensor::of(&[rows, scales.len()], &siblings::side_by_side(&matrices, rows));
        let weights = self.dequantise(base, codes, &scales, Tensor::list(&vec![0_i8; scales.len()]), 1);
        let biases =
            layers.iter().zip(&matrices).filter_map(|(layer, matrix)| self.corrected_bias(layer, matrix));
        let biases = Tensor::list(&Vec::from_iter(biases.flat_map(|(_, values)| values)));
        let widths = Tensor::list(&Vec::from_iter(matrices.iter().map(|matrix| matrix.scales.len() as i64)));
        let [biases, widths] = [("biases", biases), ("widths", widths)]
            .map(|(role, tensor)| self.additions.constant(base, role, tensor));
        let [product, sum] = ["joined", "biased"].map(|role| self.additions.name(base, role));
        self.nodes.push(Node::new("MatMul", &[&self.dequantised[&group[0].inputs[0]], &weights], &product));
        self.nodes.push(Node::new(self.bias_operator(), &[&product, &biases], &sum));
        let adds = Vec::from_iter(layers.iter().filter_map(|layer| Some(layer.added_bias?.0)));
        let output = adds.iter().map(|&at| nodes[at].output[0].clone()).collect();
        let mut split = Node { output, ..Node::new("Split", &[&sum, &widths], &sum) };
        split.set_integer("axis", -1);
        split.name = self.additions.name(base, "split");
        self.push_float(split);
        group.iter().map(|unit| unit.node).chain(adds).collect()
    }

    /// The constant that is added after a MatMul, and its values less the mean error of `weights`.
    fn corrected_bias(&self, layer: &Layer, weights: &Rounded) -> Option<(&Tensor, Vec<f32>)> {
        let (at, place) = layer.added_bias?;
        let old = self.index.constant(self.index.graph.node[at].input_at(place))?;
        Some((old, old.floats()?.iter().zip(&weights.shifts).map(|(bias, shift)| bias - shift).collect()))
    }

    fn integer_node(&mut self, unit: &Unit, constants: Option<&Constants>, writes_integers: bool) {
        let mut node = self.index.graph.node[unit.node].clone();
        for (place, input) in unit.inputs.iter().enumerate() {
            node.set_input(place, self.dequantised[input].clone());
        }
        if let Some((layer, constants)) = unit.layer().zip(constants) {
            self.give_constants(&mut node, layer, constants);
        }
        if !writes_integers {
            return self.push_float(node);
        }
        // The grid of an activation's output starts at zero, so quantising does that activation's work.
        let exact = self.additions.name(&unit.output, "exact");
        node.output = vec![exact.clone()];
        self.nodes.push(node);
        self.round_trip(&unit.output, &exact, &unit.output);
    }

    /// Adds constant codes with their DequantizeLinear, and returns its output.
    fn dequantise(
        &mut self,
        base: &str,
        codes: Tensor,
        scales: &[f32],
        zero_points: Tensor,
        axis: usize,
    ) -> String {
        let shape = if scales.len() == 1 { Vec::new() } else { vec![scales.len()] };
        let scale = Tensor::of(&shape, scales);
        let zero_points = Tensor { dims: scale.dims.clone(), ..zero_points };
        let key =
            (codes.data_type, codes.dims.clone(), xxh3_128(codes.raw_data.as_deref().unwrap_or_default()));
        let codes = self
            .stored
            .entry(key)
            .or_insert_with(|| self.additions.constant(base, "quantized", codes))
            .clone();
        let [scale, zero_point] = [("scale", scale), ("zero_point", zero_points)]
            .map(|(role, tensor)| self.additions.constant(base, role, tensor));
        let output = self.additions.name(base, "dequantized");
        let mut node = Node::new("DequantizeLinear", &[&codes, &scale, &zero_point], &output);
        if !shape.is_empty() {
            node.set_integer("axis", axis as i64);
        }
        self.nodes.push(node);
        output
    }

    fn give_constants(&mut self, node: &mut Node, layer: &Layer, Constants { weights, bias }: &Constants) {
        let (base, count) = (node.input_at(1).to_owned(), weights.scales.len());
        let (codes, zero_points) =
            (Tensor::of(&layer.shape, &weights.codes), Tensor::list(&vec![weights.zero_point; count]));
        node.set_input(1, self.dequantise(&base, codes, &weights.scales, zero_points, layer.axis));
        if let Some((codes, scales)) = bias {
            let zero_points = Tensor::list(&vec![0_i32; count]);
            node.set_input(
                2,
                self.dequantise(&format!("{base}_bias"), Tensor::list(codes), scales, zero_points, 0),
            );
        }
        if let Some(((at, place), (old, values))) = layer.added_bias.zip(self.corrected_bias(layer, weights))
        {
            let (name, tensor) =
                (old.name.clone(), Tensor { dims: old.dims.clone(), ..Tensor::list(&values) });
            self.corrected.insert(at, (place, self.additions.constant(&name, "corrected", tensor)));
        }
    }
}
