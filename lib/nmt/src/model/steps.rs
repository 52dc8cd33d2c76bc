//! Marian's steps around a block, run in the order of their letters: `d` dropout, `a` add the block's input,
//! `n` layer norm. Only the norm needs its input again, so the others work in place.

use std::ops::Range;

use super::gradient::Gradient;
use super::layout::{Layout, Start};
use super::pass::Pass;
use crate::backend::{Backend, Floats};

#[derive(Debug)]
enum Step {
    Dropout { site: u64 },
    Add,
    Norm { scale: Range<usize>, bias: Range<usize> },
}

#[derive(Debug)]
pub struct Steps(Vec<Step>);

/// The rows before the norm, or all along if there is none, and those after it.
pub struct StepsTape<B: Backend> {
    pub first: B::Buffer,
    second: B::Buffer,
}

impl<B: Backend> StepsTape<B> {
    pub fn new(device: &B::Device, length: usize) -> Self {
        Self { first: B::zeroed(device, length), second: B::zeroed(device, length) }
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
    pub fn output<'t, B: Backend>(&self, tape: &'t StepsTape<B>, length: usize) -> &'t B::Floats {
        let has_norm = self.0.iter().any(|step| matches!(step, Step::Norm { .. }));
        &(if has_norm { &tape.second } else { &tape.first })[..length]
    }

    /// The result of [`Steps::forward_from`].
    pub fn output_from<'t, B: Backend>(&self, input: &'t B::Floats, tape: &'t StepsTape<B>) -> &'t B::Floats {
        if self.is_empty() { input } else { self.output(tape, input.len()) }
    }

    /// Runs on the tape's `first`, to which `a` adds `skipped`, of the same length.
    pub fn forward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        tape: &mut StepsTape<B>,
        length: usize,
        skipped: &B::Floats,
    ) {
        run(&self.0, pass, &mut tape.first[..length], &mut tape.second[..length], skipped);
    }

    /// Runs on `input`, and leaves that as it is.
    pub fn forward_from<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        tape: &mut StepsTape<B>,
    ) {
        let (first, second) = (&mut tape.first[..input.len()], &mut tape.second[..input.len()]);
        match &self.0[..] {
            [] => {}
            [Step::Norm { scale, bias }, rest @ ..] => {
                pass.kernels.normalise(input, pass.tensors([scale, bias]), second);
                run(rest, pass, second, first, B::Floats::empty());
            }
            steps => {
                pass.kernels.copy(first, input);
                run(steps, pass, first, second, B::Floats::empty());
            }
        }
    }

    /// Turns `slopes` from the output's gradient into the input's, and writes that of what `a` added to `skipped`.
    /// `input` is what [`Steps::forward_from`] was given, if that was the way forward.
    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: Option<&B::Floats>,
        tape: &StepsTape<B>,
        gradient: &mut Gradient<'_, '_, B>,
        slopes: &mut B::Floats,
        skipped: &mut B::Floats,
    ) {
        for (at, step) in self.0.iter().enumerate().rev() {
            match step {
                Step::Dropout { site } => pass.drop_out(*site, pass.dropout.steps, slopes),
                Step::Add => pass.kernels.copy(skipped, slopes),
                Step::Norm { scale, bias } => {
                    let input = input.filter(|_| at == 0).unwrap_or(&tape.first[..slopes.len()]);
                    let sums = gradient.views([scale, bias]);
                    pass.kernels.normalise_backward(input, &pass.weights.values[scale.clone()], slopes, sums);
                }
            }
        }
    }
}

fn run<'t, B: Backend>(
    mut steps: &[Step],
    pass: &mut Pass<'_, B>,
    mut rows: &'t mut B::Floats,
    mut spare: &'t mut B::Floats,
    skipped: &B::Floats,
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
            Step::Add => pass.kernels.add(rows, skipped),
            Step::Norm { scale, bias } => {
                pass.kernels.normalise(rows, pass.tensors([scale, bias]), spare);
                std::mem::swap(&mut rows, &mut spare);
            }
        }
    }
}
