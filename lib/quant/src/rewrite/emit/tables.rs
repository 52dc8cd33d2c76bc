//! Writes embedding tables: in int8 with a scale for each row, or as the weights of the layer that is tied to them.

use std::collections::HashMap;

use super::Writer;
use crate::network::{Layer, Network, Table};
use crate::onnx::proto::{Node, Tensor};
use crate::rewrite::constants::Constants;
use crate::rewrite::weights::{Rounded, nearest};
use crate::statistics::histogram::extremes;

/// Where a table's rows are read.
pub enum Rows {
    Floats(String),
    Codes { codes: String, scales: String },
}

#[derive(Default)]
pub struct Sources<'a> {
    /// By the table's constant.
    pub rows: HashMap<&'a str, Rows>,
    /// For the float layers that read a table in place of their own weights, by their places.
    pub weights: HashMap<usize, String>,
}

impl Writer<'_> {
    pub fn store_table<'a>(
        &mut self,
        table: &'a Table,
        network: &Network,
        constants: &Constants,
        sources: &mut Sources<'a>,
    ) {
        let name = &table.constant;
        let tied = network.layers().find(|(_, layer)| Some(&layer.name) == table.tied_layer.as_ref());
        let rows = match tied {
            None => self.round_table(table),
            Some((unit, layer)) => {
                Rows::Floats(match (constants.rounded.get(&unit.node), constants.blocks.get(&unit.node)) {
                    (Some(rounded), _) => self.rows_of(layer, rounded),
                    (_, Some(blocks)) => self.unpack(&layer.name, blocks),
                    _ => {
                        let weights = if layer.axis == 0 {
                            name.clone()
                        } else {
                            self.apply(name, "Transpose", &[name])
                        };
                        sources.weights.insert(unit.node, weights);
                        name.clone()
                    }
                })
            }
        };
        sources.rows.insert(name, rows);
    }

    fn round_table(&mut self, Table { constant, rows, .. }: &Table) -> Rows {
        let values = self.index.floats(constant).unwrap_or_default();
        let width = values.len() / rows;
        let scale_of = |[low, high]: [f32; 2]| (high.max(-low) / 127.0).max(f32::MIN_POSITIVE);
        let scales = Vec::from_iter(values.chunks(width).map(extremes).map(scale_of));
        let by_row = values.chunks(width).zip(&scales);
        let codes = Vec::from_iter(
            by_row.flat_map(|(row, scale)| row.iter().map(move |value| nearest(value / scale) as i8)),
        );
        Rows::Codes {
            codes: self.store(constant, "quantized", Tensor::of(&[*rows, width], &codes)),
            scales: self.store(constant, "scale", Tensor::of(&[*rows, 1], &scales)),
        }
    }

    /// A layer's rounded weights as floats, with a row for each channel. A runtime works them out as it loads.
    fn rows_of(&mut self, layer: &Layer, weights: &Rounded) -> String {
        let base = &layer.name;
        let mut values = self.store(base, "quantized", Tensor::of(&layer.shape, &weights.codes));
        if layer.axis == 1 {
            values = self.apply(base, "Transpose", &[&values]);
        }
        values = self.cast_to_float(base, &values);
        if weights.zero_point != 0 {
            values = self.apply_constant(base, "Sub", &values, Tensor::scalar(f32::from(weights.zero_point)));
        }
        self.apply_constant(base, "Mul", &values, Tensor::of(&[weights.scales.len(), 1], &weights.scales))
    }

    pub fn read_table(&mut self, mut gather: Node, rows: &Rows) {
        match rows {
            Rows::Floats(table) => gather.set_input(0, table.clone()),
            Rows::Codes { codes, scales } => {
                let base = gather.output[0].clone();
                let [codes, scales] =
                    [codes, scales].map(|all| self.apply(&base, "Gather", &[all, gather.input_at(1)]));
                let values = self.cast_to_float(&base, &codes);
                gather = Node { name: gather.name, ..Node::new("Mul", &[&values, &scales], &base) };
            }
        }
        self.push_float(gather);
    }
}
