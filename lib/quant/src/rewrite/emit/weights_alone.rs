//! Writes a layer of which only the weights are quantised.
//!
//! In standard ONNX they become floats by plain arithmetic, which a runtime does once, as it loads the model. It would
//! repeat a DequantizeLinear in every run.

use super::Writer;
use crate::network::Layer;
use crate::onnx::proto::{Node, Tensor};
use crate::rewrite::blocks::Blocks;

/// Lets MatMulNBits round each block of its input to int8, without which it is slower than float.
const INTEGER_ARITHMETIC: i64 = 4;

fn lengths(shape: &[usize]) -> Tensor {
    Tensor::list(&Vec::from_iter(shape.iter().map(|&length| length as i64)))
}

impl Writer<'_> {
    /// Their codes and scales.
    fn store_blocks(&mut self, base: &str, blocks: &Blocks) -> [String; 2] {
        let shape = [blocks.channels, blocks.count(), blocks.length * usize::from(blocks.bits) / 8];
        let codes = self.store(base, "quantized", Tensor::of(&shape, &blocks.codes));
        [codes, self.store(base, "scale", Tensor::of(&shape[..2], &blocks.scales))]
    }

    /// The weights as floats, with a row for each channel.
    pub fn unpack(&mut self, base: &str, blocks: &Blocks) -> String {
        let [codes, scales] = self.store_blocks(base, blocks);
        let mut values = self.cast_to_float(base, &codes);
        if blocks.bits == 4 {
            let bytes = self.apply_constant(base, "Reshape", &values, lengths(&[blocks.codes.len(), 1]));
            let sixteenths = self.apply_constant(base, "Mul", &bytes, Tensor::scalar(0.0625_f32));
            let high = self.apply(base, "Floor", &[&sixteenths]);
            let whole = self.apply_constant(base, "Mul", &high, Tensor::scalar(16.0_f32));
            let low = self.apply(base, "Sub", &[&bytes, &whole]);
            values = self.step(base, Node::new("Concat", &[&low, &high], "").with_integer("axis", 1));
        }
        let count = blocks.scales.len();
        values = self.apply_constant(base, "Reshape", &values, lengths(&[count, blocks.length]));
        values =
            self.apply_constant(base, "Sub", &values, Tensor::scalar(f32::from(1_u8 << (blocks.bits - 1))));
        let scales = self.apply_constant(base, "Reshape", &scales, lengths(&[count, 1]));
        values = self.apply(base, "Mul", &[&values, &scales]);
        let filled = blocks.count() * blocks.length;
        values = self.apply_constant(base, "Reshape", &values, lengths(&[blocks.channels, filled]));
        if filled > blocks.depth {
            let [start, end] =
                [[0, 0], [blocks.channels, blocks.depth]].map(|at| self.store(base, "corner", lengths(&at)));
            values = self.apply(base, "Slice", &[&values, &start, &end]);
        }
        values
    }

    pub fn weights_alone(&mut self, mut node: Node, layer: &Layer, blocks: &Blocks, is_fused: bool) {
        let base = &layer.name;
        if !is_fused || layer.is_convolution || layer.is_input_transposed {
            let rows = self.unpack(base, blocks);
            let weights = match layer.axis {
                0 => self.apply_constant(base, "Reshape", &rows, lengths(&layer.shape)),
                _ => self.apply(base, "Transpose", &[&rows]),
            };
            node.set_input(1, weights);
            return self.float_node(node, false);
        }
        let [codes, scales] = self.store_blocks(base, blocks);
        let mut last = Node::of_runtime("MatMulNBits", &[node.input_at(0), &codes, &scales], "")
            .with_integer("K", blocks.depth as i64)
            .with_integer("N", blocks.channels as i64)
            .with_integer("bits", blocks.bits.into())
            .with_integer("block_size", blocks.length as i64)
            .with_integer("accuracy_level", INTEGER_ARITHMETIC);
        if !node.input_at(2).is_empty() {
            last = Node::new("Add", &[&self.step(base, last), node.input_at(2)], "");
        }
        self.push_float(Node { name: node.name, output: node.output, ..last });
    }
}
