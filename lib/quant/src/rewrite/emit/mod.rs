//! Writes the graph: each integer node between DequantizeLinear and QuantizeLinear nodes, as runtimes expect it.

mod dynamic;
mod float;
mod tables;
mod weights_alone;

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_128;

use super::constants::Constants;
use super::grid::{Grids, grids};
use super::siblings;
use super::weights::{Bias, Rounded};
use crate::network::{Kind, Layer, Placement, Scheme, Unit};
use crate::onnx::graph::{Additions, Index};
use crate::onnx::proto::{Node, Tensor, ValueInfo};
use crate::onnx::tensor::Element;
use crate::{Model, Precision, Result, Settings, Statistics};

struct Writer<'a> {
    index: &'a Index<'a>,
    grids: &'a Grids<'a>,
    additions: Additions,
    nodes: Vec<Node>,
    /// Under which name integer nodes read each quantised tensor. Float nodes read the float one, where it exists.
    dequantised: HashMap<String, String>,
    /// The tensors that a runtime can trace back to a DequantizeLinear.
    traceable: HashSet<String>,
    /// The Adds after a MatMul, by their places, with their corrected constants.
    corrected: HashMap<usize, Node>,
    /// The names of codes by their type, shape and hash, so that weights that layers share are stored once.
    stored: HashMap<(i32, Vec<i64>, u128), String>,
    /// The codes, scale and zero point that each run finds for a tensor.
    dynamic: HashMap<String, [String; 3]>,
}

pub fn model(placement: &Placement<'_>, statistics: &Statistics, settings: &Settings) -> Result<Model> {
    let Placement { network, schemes, index, .. } = placement;
    let graph = index.graph;
    let grids = &grids(placement, statistics, settings);
    let constants = &Constants::new(placement, grids, statistics, settings)?;
    let mut writer = Writer {
        index,
        grids,
        additions: Additions::to(graph),
        nodes: Vec::new(),
        dequantised: HashMap::new(),
        traceable: HashSet::new(),
        corrected: HashMap::new(),
        stored: HashMap::new(),
        dynamic: HashMap::new(),
    };
    graph.input.iter().for_each(|input| writer.after_float(&input.name));
    let movements: HashSet<usize> =
        network.units.iter().filter(|unit| unit.kind == Kind::Movement).map(|unit| unit.node).collect();
    let groups = siblings::find(placement, &constants.rounded);
    let layers = HashMap::<_, _>::from_iter(network.layers().map(|(unit, layer)| (unit.node, layer)));
    let tables = if settings.embeddings == Precision::Int8 { &network.tables[..] } else { &[] };
    let mut sources = tables::Sources::default();
    tables.iter().for_each(|table| writer.store_table(table, network, constants, &mut sources));
    let mut absorbed = HashSet::new();
    for (at, node) in graph.node.iter().enumerate() {
        let mut node = writer.corrected.remove(&at).unwrap_or_else(|| node.clone());
        sources.weights.remove(&at).into_iter().for_each(|weights| node.set_input(1, weights));
        if let Some(table) = tables.iter().find(|table| table.is_read_by(&node)) {
            writer.read_table(node, &sources.rows[&*table.constant]);
            continue;
        }
        match placement.units.get(&at) {
            _ if absorbed.contains(&at) => {}
            _ if groups.contains_key(&at) => {
                absorbed.extend(writer.joined_nodes(&groups[&at], &constants.rounded, schemes[at]))
            }
            Some(unit) => {
                let writes_integers = placement.integer_outputs.contains(&*unit.output);
                absorbed.extend(unit.activation.filter(|_| writes_integers));
                let node = writer.with_integer_inputs(node, unit, constants.rounded.get(&at));
                if writes_integers {
                    writer.push_integer(node, &unit.output)
                } else {
                    writer.push_float(node)
                }
            }
            None => match schemes[at] {
                Scheme::Dynamic => writer.dynamic_layer(&node, layers[&at], &constants.rounded[&at]),
                Scheme::Weights(_) => {
                    writer.weights_alone(node, layers[&at], &constants.blocks[&at], settings.fused)
                }
                Scheme::Fenced => writer.fenced_node(node, movements.contains(&at)),
                Scheme::Int8 | Scheme::Float => writer.float_node(node, movements.contains(&at)),
            },
        }
    }
    let mut model = network.model.clone();
    writer.additions.apply(model.graph_mut(), writer.nodes);
    model.import_runtime_operators();
    model.proto.producer_name = "muster onnx-quant".to_owned();
    model.proto.producer_version.clear();
    Ok(model)
}

impl Writer<'_> {
    /// Adds a node with an output of its own, named after `base`.
    fn step(&mut self, base: &str, mut node: Node) -> String {
        let output = self.additions.name(base, &node.op_type.to_lowercase());
        node.output = vec![output.clone()];
        self.nodes.push(node);
        output
    }

    fn apply(&mut self, base: &str, operator: &str, inputs: &[&str]) -> String {
        self.step(base, Node::new(operator, inputs, ""))
    }

    /// The same with a constant as the second input.
    fn apply_constant(&mut self, base: &str, operator: &str, input: &str, constant: Tensor) -> String {
        let constant = self.store(base, "constant", constant);
        self.apply(base, operator, &[input, &constant])
    }

    fn cast_to_float(&mut self, base: &str, codes: &str) -> String {
        self.step(base, Node::new("Cast", &[codes], "").with_integer("to", f32::CODE.into()))
    }

    /// The name of a constant with these values.
    fn store(&mut self, base: &str, role: &str, tensor: Tensor) -> String {
        let key =
            (tensor.data_type, tensor.dims.clone(), xxh3_128(tensor.raw_data.as_deref().unwrap_or_default()));
        self.stored.entry(key).or_insert_with(|| self.additions.constant(base, role, tensor)).clone()
    }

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
    fn joined_nodes(
        &mut self,
        group: &[&Unit],
        constants: &HashMap<usize, Rounded>,
        scheme: Scheme,
    ) -> Vec<usize> {
        let layers = Vec::from_iter(group.iter().filter_map(|unit| unit.layer()));
        let matrices = Vec::from_iter(group.iter().map(|unit| &constants[&unit.node]));
        let scales = Vec::from_iter(matrices.iter().flat_map(|matrix| matrix.scales.iter().copied()));
        let base = &layers[0].name;
        let rows = layers[0].shape[0];
        let codes = Tensor::of(&[rows, scales.len()], &siblings::side_by_side(&matrices, rows));
        let (input, product) = (&group[0].inputs[0], self.additions.name(base, "joined"));
        let adding = if scheme == Scheme::Dynamic {
            let codes = self.store(base, "quantized", codes);
            let node = self.dynamic_product(base, input, &codes, &scales, 0);
            self.nodes.push(Node { output: vec![product.clone()], ..node });
            "Add"
        } else {
            let weights = self.dequantise(base, codes, &scales, 0_i8, 1);
            self.nodes.push(Node::new("MatMul", &[&self.dequantised[input], &weights], &product));
            self.bias_operator()
        };
        let adds = Vec::from_iter(layers.iter().filter_map(|layer| layer.added_bias.as_ref()));
        let biases =
            adds.iter().zip(&matrices).flat_map(|(add, matrix)| self.corrected_bias(&add.constant, matrix));
        let biases = Tensor::list(&Vec::from_iter(biases));
        let widths = Tensor::list(&Vec::from_iter(matrices.iter().map(|matrix| matrix.scales.len() as i64)));
        let [biases, widths] = [("biases", biases), ("widths", widths)]
            .map(|(role, tensor)| self.additions.constant(base, role, tensor));
        let sum = self.apply(base, adding, &[&product, &biases]);
        let output = adds.iter().map(|add| self.index.graph.node[add.node].output[0].clone()).collect();
        let mut split = Node { output, ..Node::new("Split", &[&sum, &widths], &sum) };
        split.set_integer("axis", -1);
        split.name = self.additions.name(base, "split");
        self.push_float(split);
        group.iter().map(|unit| unit.node).chain(adds.iter().map(|add| add.node)).collect()
    }

    /// The values of the `constant` that is added after a MatMul, less the mean error of its `weights`.
    fn corrected_bias(&self, constant: &str, weights: &Rounded) -> Vec<f32> {
        let values = self.index.floats(constant).into_iter().flatten();
        values.zip(&weights.shifts).map(|(bias, shift)| bias - shift).collect()
    }

    fn with_integer_inputs(&mut self, mut node: Node, unit: &Unit, constants: Option<&Rounded>) -> Node {
        for (place, input) in unit.inputs.iter().enumerate() {
            node.set_input(place, self.dequantised[input].clone());
        }
        if let Some((layer, constants)) = unit.layer().zip(constants) {
            self.give_constants(&mut node, layer, constants);
        }
        node
    }

    /// The grid of an activation's `output` starts at zero, so quantising does that activation's work.
    fn push_integer(&mut self, node: Node, output: &str) {
        let exact = self.additions.name(output, "exact");
        self.nodes.push(Node { output: vec![exact.clone()], ..node });
        self.round_trip(output, &exact, output);
    }

    /// Adds constant codes with their DequantizeLinear, and returns its output.
    fn dequantise<T: Element>(
        &mut self,
        base: &str,
        codes: Tensor,
        scales: &[f32],
        zero: T,
        axis: usize,
    ) -> String {
        let shape = if scales.len() == 1 { Vec::new() } else { vec![scales.len()] };
        let codes = self.store(base, "quantized", codes);
        let scale = self.additions.constant(base, "scale", Tensor::of(&shape, scales));
        let zero_point =
            self.additions.constant(base, "zero_point", Tensor::of(&shape, &vec![zero; scales.len()]));
        let output = self.additions.name(base, "dequantized");
        let mut node = Node::new("DequantizeLinear", &[&codes, &scale, &zero_point], &output);
        if !shape.is_empty() {
            node.set_integer("axis", axis as i64);
        }
        self.nodes.push(node);
        output
    }

    fn give_constants(&mut self, node: &mut Node, layer: &Layer, weights: &Rounded) {
        let base = node.input_at(1).to_owned();
        let codes = Tensor::of(&layer.shape, &weights.codes);
        node.set_input(1, self.dequantise(&base, codes, &weights.scales, weights.zero_point, layer.axis));
        if let Some(Bias { codes, scales }) = &weights.bias {
            let bias = self.dequantise(&format!("{base}_bias"), Tensor::list(codes), scales, 0_i32, 0);
            node.set_input(2, bias);
        }
        self.correct_added_bias(layer, weights, self.bias_operator());
    }

    fn correct_added_bias(&mut self, layer: &Layer, weights: &Rounded, operator: &str) {
        if let Some(bias) = &layer.added_bias {
            let shape = self.index.float_shape(&bias.constant).unwrap_or_default();
            let corrected = Tensor::of(&shape, &self.corrected_bias(&bias.constant, weights));
            let mut add = Node { op_type: operator.to_owned(), ..self.index.graph.node[bias.node].clone() };
            let place = usize::from(add.input_at(0) != bias.constant);
            add.set_input(place, self.additions.constant(&bias.constant, "corrected", corrected));
            self.corrected.insert(bias.node, add);
        }
    }
}
