//! Runs a model over samples, to score its outputs or to keep them.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;

use muster_formats::jsonl::Object;
use muster_formats::spelling;
use muster_tensor::Array;

use crate::arrays::rows_of;
use crate::metrics::{Accuracy, Likeness, Perplexity, Scores};
use crate::samples::{Batch, Part, SampleFile};
use crate::{Error, Model, Problem, Result, Runtime, Samples, scratch};

/// The metrics that come from comparing with a reference, and are 1 for the reference itself.
pub const LIKENESS: [&str; 3] = ["agreement", "cosine", "fidelity"];
/// The metric of a language model, and the only one of which less is better.
pub const PERPLEXITY: &str = "perplexity";
const USUAL_BATCH: usize = 16;

/// What a model's outputs are compared with.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    /// Those of another model, usually the float one.
    Model(&'a Model),
    /// Those that an evaluation of the same samples has kept in this folder.
    Kept(&'a Path),
    /// Themselves, which shows what the metrics can tell of the model.
    Itself,
}

/// What to find out of a model. By default, that is how well it meets the samples' labels.
#[derive(Clone, Copy, Default)]
pub struct Evaluation<'a> {
    /// With one, the report also tells how like it the model is.
    pub reference: Option<Reference<'a>>,
    /// For labels that are meant for a metric of one's own.
    pub ignores_labels: bool,
    /// `accuracy` counts a label among this many best scores, and not just the best.
    pub top_k: Option<NonZeroUsize>,
    /// The output that is scored, if not the first of floats.
    pub output: Option<&'a str>,
    /// Samples a run, for a model that does not fix that.
    pub batch_size: Option<NonZeroUsize>,
    /// A folder for the outputs, which get the names of [`Samples::paths_in`].
    pub keep_in: Option<&'a Path>,
}

/// What an evaluation finds.
pub struct Report {
    /// `samples`; with labels `accuracy` and `top5`, or `r2`; of a language model `perplexity`; with a reference `kl` and those of [`LIKENESS`].
    pub metrics: Object,
    /// What a model that ignores its input can score.
    pub(crate) of_constant: HashMap<&'static str, f64>,
    pub(crate) likeness: Likeness,
    /// Those that a perplexity is of.
    pub(crate) tokens: u64,
}

impl Report {
    fn new(samples: usize, accuracy: &Accuracy<'_>, perplexity: &Perplexity, likeness: Likeness) -> Self {
        let mut metrics = Object::from_iter([("samples".to_owned(), samples.into())]);
        let mut of_constant = HashMap::from([("agreement", likeness.constant_agreement())]);
        let tokens = perplexity.tokens();
        let perplexity = perplexity.get().map(|(value, words)| (PERPLEXITY, value, words));
        for (name, value, constant) in accuracy.metrics().chain(perplexity) {
            metrics.insert(name.to_owned(), value.into());
            of_constant.entry(name).or_insert(constant);
        }
        metrics.extend(likeness.metrics().map(|(name, value)| (name.to_owned(), value.into())));
        Self { metrics, of_constant, likeness, tokens }
    }

    /// One of the `metrics`.
    pub fn get(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric)?.as_f64()
    }
}

impl Evaluation<'_> {
    /// Runs `model` on all `samples`.
    pub fn run(&self, runtime: &Runtime, model: &Model, samples: &Samples) -> Result<Report> {
        if let Some(Reference::Model(other)) = self.reference {
            // All outputs may not fit in memory.
            let folder = scratch()?;
            let keep_in = Some(folder.path());
            let keeping = Evaluation { reference: None, ignores_labels: true, keep_in, ..*self };
            keeping.run(runtime, other, samples)?;
            let reference = keep_in.map(Reference::Kept);
            return Evaluation { reference, ..*self }.run(runtime, model, samples);
        }
        let kept_reference =
            if let Some(Reference::Kept(folder)) = self.reference { Some(folder) } else { None };
        kept_reference.or(self.keep_in).map(|_| samples.check_stems()).transpose()?;
        let mut runner = runtime.load(model)?;
        // A range that is found in each run makes a sample's result depend on the others of its batch.
        let is_batched = runner.takes_any_batch() && !model.has_operator("DynamicQuantizeLinear");
        let usual_size = if is_batched { USUAL_BATCH } else { 1 };
        let size = self.batch_size.map_or(usual_size, NonZeroUsize::get);
        let parts = samples.parts.iter().zip(samples.batches(&runner.inputs, size)?);
        let all_labels = samples.parts.iter().filter_map(|part| part.file.labels()).collect();
        let mut accuracy = Accuracy::new(all_labels, self.top_k.map_or(1, NonZeroUsize::get));
        let (mut likeness, mut perplexity) = (Likeness::default(), Perplexity::default());
        let in_model = &Error::in_file(model.path());
        for (Part { file, rows }, batches) in parts.filter(|(part, _)| !part.rows.is_empty()) {
            let in_samples = &Error::in_file(&file.path);
            let exact = kept_reference.map(|folder| SampleFile::open(&file.path_in(folder))).transpose()?;
            let labels = file.labels().filter(|_| !self.ignores_labels);
            let mut kept = Vec::new();
            let mut places = 0..rows.len();
            for batch in batches {
                let batch = batch?;
                let places = Vec::from_iter(places.by_ref().take(batch.rows.len()));
                runner.run(&batch, |outputs| {
                    let outputs = outputs.iter().map(|output| by_sample(output, &batch).map_err(in_model));
                    let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
                    let scored = || self.scored(&outputs).map_err(in_model);
                    let main =
                        outputs.iter().find(|output| self.output.is_none_or(|name| name == output.name));
                    main.filter(|_| !self.ignores_labels)
                        .into_iter()
                        .for_each(|logits| perplexity.add(logits, &batch));
                    if let Some(labels) = labels {
                        accuracy.add(&scored()?[0], &rows_of(labels, batch.rows)).map_err(in_samples)?;
                    }
                    if let Some(exact) = &exact {
                        compare(&mut likeness, &scored()?, exact, &places, rows.len())?;
                    } else if self.reference.is_some() {
                        scored()?.iter().for_each(|own| likeness.add(own, own));
                    }
                    self.keep_in.map_or(Ok(()), |_| append(&mut kept, &outputs).map_err(in_samples))
                })?;
            }
            self.keep_in.map(|folder| file.save_in(folder, &kept)).transpose()?;
        }
        Ok(Report::new(samples.count(), &accuracy, &perplexity, likeness))
    }

    /// The chosen output, or else all of floats: at least one.
    fn scored<'o>(&self, outputs: &'o [Array<'_>]) -> Result<Vec<Scores<'o>>, Problem> {
        let chosen = outputs.iter().filter(|output| self.output.is_none_or(|name| name == output.name));
        let scored: Vec<_> = chosen.filter_map(Scores::of).collect();
        let advice = |name| spelling::advice(name, outputs.iter().map(|output| &*output.name));
        match (scored.iter().find(|scores| !scores.is_finite()), self.output) {
            (Some(odd), _) => Err(Problem::OutputNotFinite(odd.name.to_owned())),
            _ if !scored.is_empty() => Ok(scored),
            (_, Some(name)) => Err(Problem::UnknownOutput { name: name.to_owned(), advice: advice(name) }),
            (_, None) => Err(Problem::NoFloatOutput),
        }
    }
}

/// An output with the real samples of `batch` along its first axis.
fn by_sample<'a>(output: &'a Array<'_>, batch: &Batch<'_>) -> Result<Array<'a>, Problem> {
    let Array { name, dtype, shape, bytes } = output;
    if shape.first() == Some(&batch.fed) {
        return Ok(rows_of(output, &Vec::from_iter(0..batch.rows.len())));
    }
    let shape = [&[1], &shape[..]].concat();
    let lone = Array { name: name.clone(), dtype: *dtype, shape, bytes: bytes[..].into() };
    if batch.fed == 1 { Ok(lone) } else { Err(Problem::NoSampleAxis(lone.name)) }
}

fn append(kept: &mut Vec<Array<'static>>, outputs: &[Array<'_>]) -> Result<(), Problem> {
    if kept.is_empty() {
        kept.extend(outputs.iter().cloned().map(Array::into_owned));
        return Ok(());
    }
    for (all, more) in kept.iter_mut().zip(outputs) {
        if all.shape[1..] != more.shape[1..] {
            return Err(Problem::ShapeVaries(all.name.clone()));
        }
        all.shape[0] += more.shape[0];
        all.bytes.to_mut().extend_from_slice(&more.bytes);
    }
    Ok(())
}

/// Compares `scored` with these `rows` of a reference's outputs, which must be for `total` samples.
fn compare(
    likeness: &mut Likeness,
    scored: &[Scores<'_>],
    reference: &SampleFile,
    rows: &[usize],
    total: usize,
) -> Result<()> {
    for found in scored {
        let whole = reference.find(found.name).filter(|whole| whole.shape.first() == Some(&total));
        match whole.map(|whole| rows_of(whole, rows)).as_ref().and_then(Scores::of) {
            Some(exact) if exact.is_finite() => likeness.add(found, &exact),
            Some(_) => return Err(Error::ReferenceNotFinite(found.name.to_owned())),
            None => return Err(Problem::StaleReference(found.name.to_owned()).at(&reference.path)),
        }
    }
    Ok(())
}
