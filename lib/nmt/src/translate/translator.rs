//! A model that is ready to answer lines, from memory or from files and pipes.

use std::path::PathBuf;
use std::sync::Arc;

use super::answers::{Answers, Task};
use super::input::Input;
use super::key::key;
use super::output::{self, Output};
use crate::corpus::{Intake, check_length};
use crate::decode::{Decoder, Placed, upload};
use crate::model::{Transformer, Weights};
use crate::{Defect, Error, Event, FileSet, Hardware, Marked, Model, Note, Observer, Vocabularies};

/// The hypotheses of a stretch, for each thread: several batches, so that sorting by length pays.
const STRETCH_ROWS: usize = 4096;

/// Translates and scores with one model. A line's answer does not depend on the other lines.
pub struct Translator {
    path: PathBuf,
    plan: Arc<Transformer>,
    weights: Box<dyn Placed>,
    longest_target: usize,
    vocabularies: Vocabularies,
    task: Task,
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

impl Translator {
    /// Refuses `vocabularies` that the `model` was not trained with.
    pub fn new(
        model: Model,
        vocabularies: Vocabularies,
        task: Task,
        hardware: &Hardware,
    ) -> Result<Self, Error> {
        hardware.check()?;
        check_length(Some(task.limit.longest))?;
        vocabularies.check_sizes(model.architecture().words, &model.path)?;
        if let Some(foreign) = model.first_foreign(&vocabularies) {
            return Err(Defect::OtherVocabulary { vocabulary: foreign.into() }.at(&model.path));
        }
        let Model { path, plan, values, description } = model;
        let weights: Box<dyn Placed> = match hardware {
            Hardware::Cpu(cpu) => Box::new(Weights::new(*cpu, &plan.layout, values, false)),
            Hardware::Gpus(devices) => Box::new(upload(devices, &plan.layout, &values)),
        };
        Ok(Self { path, plan, weights, longest_target: description.longest_target, vocabularies, task })
    }

    fn answers(&self) -> Result<Answers<'_>, Error> {
        let Self { ref plan, ref weights, task, longest_target, .. } = *self;
        let target = &self.vocabularies.sides[1];
        let decoder =
            Decoder::new(plan, &**weights, target, task.search, task.limit.longest, longest_target)?;
        Ok(Answers { task, decoder, target, longest_target, cut: Marked::default() })
    }

    /// The translation of each of `sources`.
    pub fn translate(&self, sources: &[&str]) -> Result<Vec<String>, Error> {
        let name = [PathBuf::from("the sources")];
        let mut intake = Intake::new(&self.vocabularies, &name, self.task.limit, 0);
        let lines =
            intake.admit(&Vec::from_iter(sources.iter().map(|&source| [source.into(), String::new()])));
        intake.check_lengths()?;
        intake.check_coverage()?;
        self.answers()?.translate(&lines, 0)
    }

    /// Answers each line of the input. Those of a pipe are answered as they come.
    pub fn run(&self, text: &TextFiles, observer: &dyn Observer) -> Result<(), Error> {
        let Self { vocabularies, task, weights, .. } = self;
        let mut files = text.other_files.clone();
        files.inputs.extend(text.input.iter().chain([&self.path]).cloned().chain(vocabularies.files()));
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
        let identify = || {
            let key = key(&weights.values(), &self.plan.architecture, vocabularies, *task, text.scores);
            Ok(weights.check().map(|()| key)?)
        };
        let mut output = Output::open(&text.output, &mut input, identify, observer)?;
        let mut answers = self.answers()?;
        let answer = if text.scores { Answers::score } else { Answers::translate };
        let mut intake = Intake::new(vocabularies, &text.input, task.limit, input.mark.lines);
        let rows = if text.scores { 4 } else { task.search.beam.max(2) };
        for stretch in input.stretches(rayon::current_num_threads() * STRETCH_ROWS / rows) {
            let stretch = stretch?;
            let lines = intake.admit(&stretch.records);
            intake.check_lengths()?;
            if !is_surveyed && intake.has_seen_enough() {
                intake.check_coverage()?;
            }
            let answered = answer(&mut answers, &lines, stretch.end.lines - lines.len() as u64)?;
            output.put((answered.join("\n") + "\n").as_bytes(), stretch.end)?;
            observer.event(Event::Answered(stretch.end.lines))?;
        }
        if !is_surveyed {
            intake.check_coverage()?;
            intake.notes().into_iter().for_each(|note| observer.note(note));
        }
        if answers.cut.count > 0 {
            let note = if task.search.length_factor.is_some() { Note::CutAtLimit } else { Note::NeverEnded };
            observer.note(note(answers.cut));
        }
        output.finish()
    }
}
