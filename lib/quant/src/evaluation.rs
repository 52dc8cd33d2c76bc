//! Runs a model over samples, to score its outputs or to keep them.

use std::path::{Path, PathBuf};

use muster_formats::atomic::AtomicFile;
use muster_formats::jsonl::Object;
use muster_formats::spelling;
use muster_formats::tensor::{Array, Format};

use crate::metrics::{Hits, Likeness, Mean, Scores};
use crate::runtime::Runner;
use crate::samples::{Batch, Files, Samples, rows_of};
use crate::{Error, Result};

const USUAL_BATCH: usize = 16;
/// The metrics that come from comparing with a reference.
pub const LIKENESS: [&str; 3] = ["agreement", "cosine", "kl"];

/// What to find out of a model.
#[derive(Default)]
pub struct Evaluation<'a> {
    /// With labels, `accuracy` counts a label among this many best scores.
    pub top_k: Option<usize>,
    /// The output that is scored, if not the first of floats.
    pub output: Option<&'a str>,
    /// Samples a run, for a model that does not fix that.
    pub batch_size: Option<usize>,
    /// A folder in which another evaluation of the same samples has kept its outputs.
    pub reference: Option<&'a Path>,
    /// A folder for the outputs: a safetensors file for each file of samples, with the same stem.
    pub keep_in: Option<&'a Path>,
}

fn kept_path(folder: &Path, samples: &Path) -> PathBuf {
    folder.join(Path::new(samples.file_name().unwrap_or_default()).with_extension("safetensors"))
}

/// An output with the real samples of `batch` along its first axis.
fn by_sample<'a>(output: &'a Array<'_>, batch: &Batch<'_>, model: &Path) -> Result<Array<'a>> {
    match output.shape.first() {
        Some(&length) if length == batch.fed => Ok(rows_of(output, &Vec::from_iter(0..batch.rows.len()))),
        _ if batch.fed == 1 => Ok(Array {
            name: output.name.clone(),
            dtype: output.dtype,
            shape: [&[1], &output.shape[..]].concat(),
            bytes: output.bytes[..].into(),
        }),
        _ => Err(Error::file(
            model,
            format!(
                "its output {:?} does not start with the samples' axis; give --batch-size 1",
                output.name
            ),
        )),
    }
}

fn append(kept: &mut Vec<Array<'static>>, outputs: &[Array<'_>], origin: &Path) -> Result<()> {
    if kept.is_empty() {
        kept.extend(outputs.iter().cloned().map(Array::into_owned));
        return Ok(());
    }
    for (all, more) in kept.iter_mut().zip(outputs) {
        if all.shape[1..] != more.shape[1..] {
            return Err(Error::file(
                origin,
                format!(
                    "the output {:?} changes its shape between these samples; give each its own file",
                    all.name
                ),
            ));
        }
        all.shape[0] += more.shape[0];
        all.bytes.to_mut().extend_from_slice(&more.bytes);
    }
    Ok(())
}

fn save(path: &Path, arrays: &[Array<'_>]) -> std::io::Result<()> {
    std::fs::create_dir_all(muster_formats::atomic::folder_of(path))?;
    let mut file = AtomicFile::create(path)?;
    Format::Safetensors.write(arrays, None, &mut file).map_err(std::io::Error::other)?;
    file.commit()
}

impl Evaluation<'_> {
    /// `samples`; with labels and a `top_k` also `accuracy` and `top5`; with a reference the [`LIKENESS`].
    pub fn run(&self, runner: &mut Runner, samples: &Samples<'_>) -> Result<Object> {
        let size = self.batch_size.unwrap_or(if runner.takes_any_batch() { USUAL_BATCH } else { 1 });
        let mut hits = Hits(self.top_k.iter().flat_map(|&k| [k, 5]).map(|k| (k, Mean::default())).collect());
        let (mut likeness, model) = (Likeness::default(), runner.path().to_owned());
        let mut batches = samples.batches(runner.inputs(), size)?.peekable();
        while let Some(first) = batches.next() {
            let first = first?;
            let (place, part) = (first.part, samples.part(first.part));
            let kept_file = self.keep_in.map(|folder| kept_path(folder, part.path));
            if kept_file.as_ref().is_some_and(|file| {
                file.canonicalize().is_ok_and(|file| part.path.canonicalize().ok() == Some(file))
            }) {
                return Err(Error::file(
                    part.path,
                    "its outputs would be written over it; save them in another folder",
                ));
            }
            let reference =
                self.reference.map(|folder| Files::open(&kept_path(folder, part.path))).transpose()?;
            let reference = reference.as_ref().map(Files::read).transpose()?;
            let (mut kept, mut done) = (Vec::new(), 0);
            let rest = std::iter::from_fn(|| {
                batches.next_if(|batch| batch.as_ref().is_ok_and(|batch| batch.part == place))
            });
            for batch in std::iter::once(Ok(first)).chain(rest) {
                let batch = batch?;
                let count = batch.rows.len();
                runner.run(&batch, |outputs| {
                    let outputs: Vec<Array<'_>> = outputs.iter().map(|output| by_sample(output, &batch, &model)).collect::<Result<_>>()?;
                    if let Some(labels) = part.labels().filter(|_| self.top_k.is_some()) {
                        let (_, scores) = &self.scored(&outputs, count, &model)?[0];
                        hits.add(scores, &rows_of(labels, batch.rows)).map_err(|problem| Error::file(part.path, problem))?;
                    }
                    for kept in reference.iter().flatten() {
                        for (place, (name, scores)) in self.scored(&outputs, count, &model)?.iter().enumerate() {
                            let missing = || Error::file(kept.path, format!("it lacks the output {name:?} for these samples; save the reference's again"));
                            let exact = kept.find(name).filter(|all| all.shape.first() >= Some(&(done + count))).ok_or_else(missing)?;
                            let exact = rows_of(exact, &Vec::from_iter(done..done + count));
                            likeness.add(scores, &Scores::of(&exact, count).filter(Scores::is_finite).ok_or_else(missing)?, count, place == 0);
                        }
                    }
                    kept_file.iter().try_for_each(|_| append(&mut kept, &outputs, part.path))
                })?;
                done += count;
            }
            kept_file.iter().try_for_each(|path| save(path, &kept).map_err(Error::writing(path)))?;
        }
        let accuracies = ["accuracy", "top5"].into_iter().zip(hits.0.into_iter().map(|(_, mean)| mean));
        let means =
            accuracies.chain(LIKENESS.into_iter().zip([likeness.agreement, likeness.cosine, likeness.kl]));
        let mut metrics = Object::from_iter([("samples".to_owned(), samples.count().into())]);
        metrics.extend(means.filter_map(|(name, mean)| Some((name.to_owned(), mean.get()?.into()))));
        Ok(metrics)
    }

    /// The chosen output, or else all of floats: at least one.
    fn scored<'o>(
        &self,
        outputs: &'o [Array<'_>],
        samples: usize,
        model: &Path,
    ) -> Result<Vec<(&'o str, Scores<'o>)>> {
        let chosen = outputs.iter().filter(|output| self.output.is_none_or(|name| name == output.name));
        let scored: Vec<_> =
            chosen.filter_map(|output| Some((&*output.name, Scores::of(output, samples)?))).collect();
        let names = outputs.iter().map(|output| &*output.name);
        let problem = match (scored.iter().find(|(_, scores)| !scores.is_finite()), self.output) {
            (Some((name, _)), _) => {
                format!("its output {name:?} is not finite; check how the samples were scaled")
            }
            _ if !scored.is_empty() => return Ok(scored),
            (_, Some(name)) => format!("it has no float output {name:?}; {}", spelling::advice(name, names)),
            (_, None) => "it has no float output to score; give a command as the metric".to_owned(),
        };
        Err(Error::file(model, problem))
    }
}
