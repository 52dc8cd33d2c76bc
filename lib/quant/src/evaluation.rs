//! Runs a model over samples, to score its outputs or to keep them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use muster_formats::atomic::AtomicFile;
use muster_formats::spelling;
use muster_tensor::{Array, Format};

use crate::metrics::{Likeness, Marks, Scores};
use crate::report::Report;
use crate::runtime::Runner;
use crate::samples::{Batch, Files, Part, Samples, rows_of};
use crate::{Error, Result};

const USUAL_BATCH: usize = 16;
/// The metrics that come from comparing with a reference, and are 1 for the reference itself.
pub const LIKENESS: [&str; 3] = ["agreement", "cosine", "fidelity"];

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
    /// Whether the model is its own reference, which shows what the metrics can tell of it.
    pub is_own_reference: bool,
    /// A folder for the outputs: a safetensors file for each file of samples, with the same stem.
    pub keep_in: Option<&'a Path>,
}

/// Where the outputs for a file of `samples` lie in `folder`.
pub fn kept_path(folder: &Path, samples: &Path) -> PathBuf {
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

/// Refuses two files whose outputs would get one name.
fn check_stems(samples: &Samples<'_>) -> Result<()> {
    let mut stems = HashSet::new();
    match samples.by_file().find(|(part, _)| !stems.insert(part.path.file_stem())) {
        Some((twin, _)) => {
            Err(Error::file(twin.path, "another file of samples has the same stem; rename or remove one"))
        }
        None => Ok(()),
    }
}

/// Writes just these samples to `folder`, in files that are named as their outputs are.
pub fn keep_samples(samples: &Samples<'_>, folder: &Path) -> Result<()> {
    check_stems(samples)?;
    samples.by_file().try_for_each(|(part, rows)| {
        let path = kept_path(folder, part.path);
        save(&path, &Vec::from_iter(part.arrays.iter().map(|array| rows_of(array, rows))))
            .map_err(Error::writing(&path))
    })
}

/// Compares `scored` with the `rows` of a reference's outputs, which must be for `total` samples.
fn compare(
    likeness: &mut Likeness,
    scored: &[(&str, Scores<'_>)],
    reference: &Part<'_>,
    rows: &[usize],
    total: usize,
) -> Result<()> {
    for (place, (name, scores)) in scored.iter().enumerate() {
        let missing = || {
            let problem =
                format!("it lacks the output {name:?} for just these samples; save the reference's again");
            Error::file(reference.path, problem)
        };
        let exact =
            reference.find(name).filter(|all| all.shape.first() == Some(&total)).ok_or_else(missing)?;
        let exact = rows_of(exact, rows);
        let exact = Scores::of(&exact, rows.len()).ok_or_else(missing)?;
        if !exact.is_finite() {
            return Err(Error::Settings(format!(
                "the reference's output {name:?} is not finite; check how the samples were scaled"
            )));
        }
        likeness.add(name, scores, &exact, place == 0);
    }
    Ok(())
}

impl Evaluation<'_> {
    /// Labels are scored if there is a `top_k`.
    pub fn run(&self, runner: &mut Runner, samples: &Samples<'_>) -> Result<Report> {
        if self.reference.or(self.keep_in).is_some() {
            check_stems(samples)?;
        }
        let size = self.batch_size.unwrap_or(if runner.takes_any_batch() { USUAL_BATCH } else { 1 });
        let mut marks = self.top_k.map(|top_k| Marks::new(samples.all_labels(), top_k));
        let (mut likeness, model) = (Likeness::default(), runner.path().to_owned());
        let mut batches = samples.batches(runner.inputs(), size)?;
        for (part, rows) in samples.by_file() {
            let reference =
                self.reference.map(|folder| Files::open(&kept_path(folder, part.path))).transpose()?;
            let reference = reference.as_ref().map(Files::read).transpose()?;
            let (mut kept, mut done) = (Vec::new(), 0);
            while done < rows.len() {
                let batch = batches.next().expect("every sample is in a batch")?;
                let count = batch.rows.len();
                runner.run(&batch, |outputs| {
                    let outputs = outputs.iter().map(|output| by_sample(output, &batch, &model));
                    let outputs: Vec<Array<'_>> = outputs.collect::<Result<_>>()?;
                    let scored = || self.scored(&outputs, count, &model);
                    if let Some((marks, labels)) = marks.as_mut().zip(part.labels()) {
                        let added = marks.add(&scored()?[0].1, &rows_of(labels, batch.rows));
                        added.map_err(|problem| Error::file(part.path, problem))?;
                    }
                    for reference in reference.iter().flatten() {
                        compare(
                            &mut likeness,
                            &scored()?,
                            reference,
                            &Vec::from_iter(done..done + count),
                            rows.len(),
                        )?;
                    }
                    if self.is_own_reference {
                        for (place, (name, scores)) in scored()?.iter().enumerate() {
                            likeness.add(name, scores, scores, place == 0);
                        }
                    }
                    self.keep_in.iter().try_for_each(|_| append(&mut kept, &outputs, part.path))
                })?;
                done += count;
            }
            if let Some(path) = self.keep_in.map(|folder| kept_path(folder, part.path)) {
                save(&path, &kept).map_err(Error::writing(&path))?;
            }
        }
        Ok(Report::new(samples.count(), marks.as_ref(), &likeness))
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
