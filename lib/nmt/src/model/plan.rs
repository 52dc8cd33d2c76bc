//! Which tensor of a model lies where, and what is done with it.

use std::sync::Arc;

use super::Architecture;
use super::layout::{Layout, Start};
use super::output::Output;
use super::stack::{SIDES, Stack};

/// The plan of a model.
#[derive(Debug)]
pub struct Transformer {
    pub architecture: Architecture,
    pub layout: Layout,
    pub(super) encoder: Stack,
    pub(super) decoder: Stack,
    pub(super) output: Output,
}

impl Transformer {
    /// Lays out a model whose vocabularies' sizes are known.
    pub fn new(architecture: Architecture) -> Arc<Self> {
        let (shape, mut layout) = (&architecture, Layout::default());
        let add_table = |layout: &mut Layout, side: usize| {
            let name = if shape.ties_source { "Wemb".to_owned() } else { format!("{}_Wemb", SIDES[side]) };
            let start = Start::Uniform((3.0 / shape.width as f32).sqrt());
            layout.add(name, [shape.words[side] + shape.extra_rows(side), shape.width], start)
        };
        let mut table = add_table(&mut layout, 0);
        let encoder = Stack::new(&mut layout, shape, 0, table.clone());
        if !shape.ties_source {
            table = add_table(&mut layout, 1);
        }
        let decoder = Stack::new(&mut layout, shape, 1, table.clone());
        let output = Output::new(&mut layout, shape, table);
        Arc::new(Self { architecture, layout, encoder, decoder, output })
    }

    /// The multiply-adds with weights that a source and a target token take in a forward pass.
    pub fn work_per_token(&self) -> [u64; 2] {
        let Architecture { width, depths, inner_widths, words, .. } = self.architecture;
        let (square, feed_forward) = (width * width, |side: usize| 2 * width * inner_widths[side]);
        let source = depths[0] * (4 * square + feed_forward(0)) + depths[1] * 2 * square;
        [source as u64, (depths[1] * (6 * square + feed_forward(1)) + width * words[1]) as u64]
    }
}
