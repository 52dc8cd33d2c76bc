//! A model that is ready to answer lines, from memory or from files and pipes.

use std::path::PathBuf;
use std::sync::Arc;

use muster_collective::{Collective, Reduction, Solo};

use super::answers::{Answers, Task};
use super::input::{Input, sample};
use super::key::key;
use super::output::{self, Output};
use crate::corpus::{Intake, check_length};
use crate::decode::{Decoder, Member, Placed, upload};
use crate::error::require;
use crate::kernels::DEEPEST_QUANTISED;
use crate::model::{Transformer, Weights};
use crate::{
    Architecture, Change, Defect, Error, Event, FileSet, Hardware, Marked, Model, Note, Observer,
    Vocabularies,
};

/// The hypotheses of a stretch, for each thread: several batches, so that sorting by length pays.
const STRETCH_ROWS: usize = 4096;

/// Translates and scores with one model or an ensemble. A line's answer does not depend on the other lines.
pub struct Translator {
    models: Vec<Loaded>,
    longest_target: usize,
    vocabularies: Vocabularies,
    task: Task,
}

struct Loaded {
    path: PathBuf,
    plan: Arc<Transformer>,
    weights: Box<dyn Placed>,
    factor: f32,
}

/// Where lines come from, and where their answers go. `-` is a standard stream.
#[derive(Clone, Debug)]
pub struct TextFiles {
    /// One file of sources, or if it `scores` pairs as in a corpus.
    pub input: Vec<PathBuf>,
    /// Whether an answer is the log-probability of a pair, as JSON, or else a translation.
    pub scores: bool,
    /// A file appears only when whole. If the input is a file too, a stopped run resumes.
    pub output: PathBuf,
    /// Those of the caller, which must not clash with these.
    pub other_files: FileSet,
}

impl TextFiles {
    /// Whether the ranks, which all call it together, have one job to share. They do not if rank 0 reads a stream, or
    /// if any names other files than that rank or finds other text under their names.
    pub fn are_shared(&self, collective: &dyn Collective) -> bool {
        let names =
            Vec::from_iter(self.input.iter().chain([&self.output]).map(|path| path.display().to_string()));
        let samples: Option<Vec<_>> = self.input.iter().map(|path| sample(path)).collect();
        let all = collective.gather((names, samples));
        let first = &all[0];
        first.1.is_some()
            && all.iter().all(|other| other == first || (other.0 == first.0 && other.1.is_none()))
    }
}

impl Translator {
    /// Refuses `vocabularies` that the `model` was not trained with.
    pub fn new(
        model: Model,
        vocabularies: Vocabularies,
        task: Task,
        hardware: &Hardware,
    ) -> Result<Self, Error> {
        Self::of_ensemble(vec![(model, 1.0)], vocabularies, task, hardware)
    }

    /// The same for several `models`, each with the weight of its log-probabilities.
    pub fn of_ensemble(
        models: Vec<(Model, f32)>,
        vocabularies: Vocabularies,
        task: Task,
        hardware: &Hardware,
    ) -> Result<Self, Error> {
        hardware.check()?;
        check_length(Some(task.limit.longest))?;
        require(!models.is_empty(), "count of models", 0, "1 or more")?;
        let words = models[0].0.architecture().words;
        let longest_target =
            models.iter().map(|(model, _)| model.description.longest_target).max().unwrap_or(0);
        let load = |(model, factor): (Model, f32)| {
            model.check_vocabularies(&vocabularies)?;
            let Model { path, plan, values, .. } = model;
            let Architecture { width, inner_widths: [one, other], words: own, .. } = plan.architecture;
            if own[1] != words[1] {
                return Err(Defect::UnlikeEnsemble { words: own[1], first: words[1] }.at(&path));
            }
            let weights: Box<dyn Placed> = match hardware {
                Hardware::Cpu(cpu) => {
                    let widest = width.max(one).max(other);
                    require(
                        !cpu.quantises || widest <= DEEPEST_QUANTISED,
                        "width",
                        widest,
                        "at most 65,536 in int8",
                    )?;
                    Box::new(Weights::new(*cpu, &plan.layout, values, false))
                }
                Hardware::Gpus(devices) => Box::new(upload(devices, &plan.layout, &values)),
            };
            Ok(Loaded { path, plan, weights, factor })
        };
        let models = models.into_iter().map(load).collect::<Result<_, Error>>()?;
        Ok(Self { models, longest_target, vocabularies, task })
    }

    fn members(&self) -> Vec<Member<'_>> {
        Vec::from_iter(self.models.iter().map(|Loaded { plan, weights, factor, .. }| Member {
            model: plan,
            weights: &**weights,
            factor: *factor,
        }))
    }

    fn answers<'a>(&'a self, scores: bool, collective: &'a dyn Collective) -> Result<Answers<'a>, Error> {
        let Self { task, longest_target, .. } = *self;
        let target = &self.vocabularies.sides[1];
        let decoder = Decoder::new(self.members(), target, task.search, task.limit.longest, longest_target)?;
        Ok(Answers { task, scores, decoder, target, longest_target, collective })
    }

    fn key(&self, scores: bool) -> Result<u64, Error> {
        let key = key(&self.members(), &self.vocabularies, self.task, scores);
        Ok(self.models.iter().try_for_each(|model| model.weights.check()).map(|()| key)?)
    }

    /// The translation of each of `sources`.
    pub fn translate(&self, sources: &[&str]) -> Result<Vec<String>, Error> {
        let name = [PathBuf::from("the sources")];
        let mut intake = Intake::new(&self.vocabularies, &name, self.task.limit, 0);
        let lines =
            intake.admit(&Vec::from_iter(sources.iter().map(|&source| [source.into(), String::new()])));
        intake.check_lengths()?;
        intake.check_coverage()?;
        Ok(self.answers(false, &Solo)?.answer(lines, 0)?.into_iter().map(|answer| answer.text).collect())
    }

    /// Answers each line of the input. Those of a pipe are answered as they come.
    pub fn run(&self, text: &TextFiles, observer: &dyn Observer) -> Result<(), Error> {
        self.run_as(&Solo, text, observer)
    }

    /// The same as one of several ranks, which all call it together. Rank 0 reads and writes, and all share the work.
    pub fn run_as(
        &self,
        collective: &dyn Collective,
        text: &TextFiles,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        if collective.size() > 1 {
            let keys = collective.gather(self.key(text.scores)?);
            if let Some(rank) = keys.iter().position(|&key| key != keys[0]) {
                return Err(Defect::OtherOnRank { what: Change::Translator, rank }.at(&self.models[0].path));
            }
        }
        let threads = collective.reduce(Reduction::Sum, rayon::current_num_threads() as i64) as usize;
        let mut answers = self.answers(text.scores, collective)?;
        if collective.rank() == 0 {
            self.lead(&mut answers, threads, text, observer)?;
        }
        answers.help()
    }

    /// Reads the input in stretches for so many `threads`, and writes its `answers`.
    fn lead(
        &self,
        answers: &mut Answers<'_>,
        threads: usize,
        text: &TextFiles,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let Self { vocabularies, task, .. } = self;
        let mut files = text.other_files.clone();
        let models = self.models.iter().map(|model| &model.path);
        files.inputs.extend(text.input.iter().chain(models).cloned().chain(vocabularies.files()));
        output::check(&text.output, files)?;
        observer.event(Event::FilesChecked)?;
        // A flaw in a file's last line should not wait for the translation of the others.
        let mut survey = Intake::new(vocabularies, &text.input, task.limit, 0);
        let is_surveyed = Input::preview(&text.input, text.scores, |records| drop(survey.admit(records)))?;
        survey.check_lengths()?;
        survey.check_coverage()?;
        observer.event(Event::InputChecked)?;
        survey.notes().into_iter().for_each(|note| observer.note(note));

        let mut input = Input::open(&text.input, text.scores)?;
        let mut output = Output::open(&text.output, &mut input, || self.key(text.scores), observer)?;
        let mut cut = Marked::default();
        let mut intake = Intake::new(vocabularies, &text.input, task.limit, input.mark.lines);
        let rows = if text.scores { 4 } else { task.search.beam.max(2) };
        for stretch in input.stretches(threads * STRETCH_ROWS / rows) {
            let stretch = stretch?;
            let lines = intake.admit(&stretch.records);
            intake.check_lengths()?;
            if !is_surveyed && intake.has_seen_enough() {
                intake.check_coverage()?;
            }
            let (earlier, mut answered) = (stretch.end.lines - lines.len() as u64, String::new());
            for (number, answer) in (earlier + 1..).zip(answers.answer(lines, earlier)?) {
                answered.extend([&answer.text, "\n"]);
                if answer.is_cut {
                    cut.add(number);
                }
            }
            output.put(answered.as_bytes(), stretch.end)?;
            observer.event(Event::Answered(stretch.end.lines))?;
        }
        if !is_surveyed {
            intake.check_coverage()?;
            intake.notes().into_iter().for_each(|note| observer.note(note));
        }
        if cut.count > 0 {
            let note = if task.search.is_limited() { Note::CutAtLimit } else { Note::NeverEnded };
            observer.note(note(cut));
        }
        output.finish()
    }
}
