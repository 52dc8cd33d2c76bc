//! What outside values cannot show: that dropout's gradient is right, and that decoding agrees with scoring.

use muster_cpu::{Simd, mix};

use std::sync::Arc;

use super::*;
use crate::kernels::{Buffer, Cpu, Kernels, NO_WORD, Span};
use crate::options::{Options, TRAINER};

const WORDS: usize = 11;
const SHAPES: [&str; 3] = [
    "transformer-ffn-activation: swish, tied-embeddings-all: true, transformer-positions: transformers, \
     transformer-start-vector: true",
    "transformer-ffn-activation: gelu, transformer-preprocess: nd, transformer-postprocess: ad, transformer-postprocess-top: dn",
    "transformer-ffn-activation: relu, transformer-preprocess: d, transformer-postprocess: dn, transformer-postprocess-emb: dn, \
     tied-embeddings-src: true, output-omit-bias: true, transformer-decoder-dim-ffn: 5",
];
const PAIRS: [[&[u32]; 2]; 2] = [[&[3, 4, 5, 0], &[6, 7, 0]], [&[8, 0], &[9, 9, 10, 2, 0]]];

fn model(shape: &str) -> Arc<Transformer> {
    let text = format!(
        "{{dim-vocabs: {WORDS}, dim-emb: 12, transformer-heads: 3, transformer-dim-ffn: 9, dec-depth: 2, {shape}}}"
    );
    Transformer::new(Options::parse(TRAINER, &text, "").unwrap().architecture().unwrap())
}

fn workspace(model: &Arc<Transformer>, cpu: Cpu, dropout: Option<Dropout>) -> Workspace<Kernels> {
    let mut space = Workspace::new(model, &cpu, 8, 8, dropout);
    (0..).zip(PAIRS).for_each(|(key, pair)| space.piece.push(pair, key));
    space
}

#[test]
fn the_gradient_is_the_slope_of_the_loss_with_every_dropout_on() {
    let cpu = Cpu::default();
    let dropout = Dropout { steps: 0.2, attention: 0.2, feed_forward: 0.2, words: [0.2; 2] };
    for model in SHAPES.map(model) {
        let (layout, mut space) = (&model.layout, workspace(&model, cpu, Some(dropout)));
        let mut start = layout.initial_values(1);
        (0..).zip(start.iter_mut()).for_each(|(at, value)| *value += (mix(5, at) % 100) as f32 / 500.0 - 0.1);
        let mut learn = |values: Buffer| {
            let (weights, mut sums) =
                (Weights::<Kernels>::new(cpu, layout, values, true), vec![0.0; layout.length]);
            (space.learn(&weights, 0.1, &mut Gradient::new(&mut sums[..])), sums)
        };
        let (_, gradient) = learn(Buffer::copy_of(&start));
        for tensor in layout.tensors.iter().filter(|tensor| !tensor.name.ends_with("_bk")) {
            const STEP: f32 = 3e-3;
            let norm = gradient[tensor.range.clone()].iter().map(|slope| slope * slope).sum::<f32>().sqrt();
            let [ahead, behind] = [STEP, -STEP].map(|step| {
                let mut values = Buffer::copy_of(&start);
                tensor.range.clone().for_each(|at| values[at] += step * gradient[at] / norm);
                learn(values).0
            });
            let slope = (ahead - behind) as f32 / (2.0 * STEP);
            assert!((slope - norm).abs() < 2e-3 + 0.02 * norm, "{}: {slope}, not {norm}", tensor.name);
        }
    }
}

#[test]
fn stepping_with_caches_gives_the_scores_of_a_whole_pass() {
    for (model, simd) in SHAPES.map(model).iter().zip(Simd::available().into_iter().cycle()) {
        let cpu = Cpu { simd, ..Cpu::default() };
        let weights = Weights::<Kernels>::new(cpu, &model.layout, model.layout.initial_values(2), false);
        let mut space = workspace(model, cpu, None);
        for ([source, target], expected) in PAIRS.into_iter().zip(space.score(&weights)) {
            let keys = space.start_decoding(&weights, &[source]).remove(0);
            let (spans, mut found) = ([Span { queries: 0..1, keys }], 0.0);
            for (position, &word) in [NO_WORD].iter().chain(target).take(target.len()).enumerate() {
                let frontier = Frontier {
                    words: &[word],
                    position,
                    histories: &Vec::from_iter(0..=position as u32),
                    spans: &spans,
                };
                space.step(&weights, frontier, |kernels, _, logits| {
                    let mut score = [0.0];
                    kernels.log_probabilities(logits, &target[position..=position], &mut score);
                    found += f64::from(score[0]);
                });
            }
            assert!((found - expected).abs() < 1e-4, "{found}, not {expected}");
        }
    }
}

#[test]
fn the_architecture_survives_its_own_yaml() {
    for model in SHAPES.map(model) {
        let options = Options::parse(TRAINER, &model.architecture.to_yaml(), "").unwrap();
        assert_eq!(options.architecture().unwrap(), model.architecture);
        assert_eq!(options.contradictions(&model.architecture), []);
        let other = Options::parse(TRAINER, "transformer-heads: 2", "").unwrap();
        assert_eq!(other.contradictions(&model.architecture), [("transformer-heads", "3".to_owned())]);
    }
}
