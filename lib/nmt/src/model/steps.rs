//! Marian's steps around a block, run in the order of their letters: `d` dropout, `a` add the block's input,
//! `n` layer norm. Only the norm needs its input again, so the others work in place.

use std::ops::Range;

use super::gradient::Gradient;
use super::layout::{Layout, Start};
use super::pass::Pass;
use crate::kernels::Buffer;

#[derive(Debug)]
enum Step {
    Dropout { site: u64 },
    Add,
    Norm { scale: Range<usize>, bias: Range<usize> },
}

#[derive(Debug)]
pub struct Steps(Vec<Step>);

/// The rows before the norm, or all along if there is none, and those after it.
pub struct StepsTape {
    pub first: Buffer,
    second: Buffer,
}

impl StepsTape {
    pub fn new(length: usize) -> Self {
        Self { first: Buffer::zeroed(length), second: Buffer::zeroed(length) }
    }
}

impl Steps {
    /// `suffix` is `_pre` for steps that Marian counts as preprocessing.
    pub fn new(layout: &mut Layout, letters: &str, prefix: &str, suffix: &str, width: usize) -> Self {
        let step = |letter| match letter {
            'd' => Step::Dropout { site: layout.add_site() },
            'a' => Step::Add,
            _ => Step::Norm {
                scale: layout.add(format!("{prefix}_ln_scale{suffix}"), [1, width], Start::Constant(1.0)),
                bias: layout.add(format!("{prefix}_ln_bias{suffix}"), [1, width], Start::Constant(0.0)),
            },
        };
        Self(letters.chars().map(step).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn adds(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Add))
    }

    /// The result for rows of `length` floats that were written to the tape's `first`.
    pub fn output<'t>(&self, tape: &'t StepsTape, length: usize) -> &'t [f32] {
        let has_norm = self.0.iter().any(|step| matches!(step, Step::Norm { .. }));
        &(if has_norm { &tape.second } else { &tape.first })[..length]
    }

    /// The result of [`Steps::forward_from`].
    pub fn output_from<'t>(&self, input: &'t [f32], tape: &'t StepsTape) -> &'t [f32] {
        if self.is_empty() { input } else { self.output(tape, input.len()) }
    }

    /// Runs on the tape's `first`, to which `a` adds `skipped`, of the same length.
    pub fn forward(&self, pass: &Pass<'_>, tape: &mut StepsTape, length: usize, skipped: &[f32]) {
        run(&self.0, pass, &mut tape.first[..length], &mut tape.second[..length], skipped);
    }

    /// Runs on `input`, and leaves that as it is.
    pub fn forward_from(&self, pass: &Pass<'_>, input: &[f32], tape: &mut StepsTape) {
        let (first, second) = (&mut tape.first[..input.len()], &mut tape.second[..input.len()]);
        match &self.0[..] {
            [] => {}
            [Step::Norm { scale, bias }, rest @ ..] => {
                pass.kernels.normalise(
                    input,
                    [scale, bias].map(|range| &pass.weights.values[range.clone()]),
                    second,
                );
                run(rest, pass, second, first, &[]);
            }
            steps => {
                first.copy_from_slice(input);
                run(steps, pass, first, second, &[]);
            }
        }
    }

    /// Turns `slopes` from the output's gradient into the input's, and writes that of what `a` added to `skipped`.
    /// `input` is what [`Steps::forward_from`] was given, if that was the way forward.
    pub fn backward(
        &self,
        pass: &Pass<'_>,
        (input, tape): (Option<&[f32]>, &StepsTape),
        gradient: &mut Gradient<'_, '_>,
        slopes: &mut [f32],
        skipped: &mut [f32],
    ) {
        for (at, step) in self.0.iter().enumerate().rev() {
            match step {
                Step::Dropout { site } => pass.drop_out(*site, pass.dropout.steps, slopes),
                Step::Add => skipped.copy_from_slice(slopes),
                Step::Norm { scale, bias } => {
                    let input = input.filter(|_| at == 0).unwrap_or(&tape.first[..slopes.len()]);
                    let sums = gradient.views([scale, bias]);
                    pass.kernels.normalise_backward(input, &pass.weights.values[scale.clone()], slopes, sums);
                }
            }
        }
    }
}

fn run<'t>(
    mut steps: &[Step],
    pass: &Pass<'_>,
    mut rows: &'t mut [f32],
    mut spare: &'t mut [f32],
    skipped: &[f32],
) {
    while let [step, rest @ ..] = steps {
        steps = rest;
        match step {
            Step::Dropout { site } => match (pass.mask(*site, pass.dropout.steps), rest) {
                (Some(mask), [Step::Add, rest @ ..]) => {
                    pass.kernels.drop_out_and_add(mask, rows, skipped);
                    steps = rest;
                }
                (Some(mask), _) => pass.kernels.drop_out(mask, rows),
                (None, _) => {}
            },
            Step::Add => pass.kernels.simd().add(rows, skipped),
            Step::Norm { scale, bias } => {
                pass.kernels.normalise(
                    rows,
                    [scale, bias].map(|range| &pass.weights.values[range.clone()]),
                    spare,
                );
                std::mem::swap(&mut rows, &mut spare);
            }
        }
    }
}
