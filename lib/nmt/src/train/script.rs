//! The user's program that scores translations, or a model.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use muster_collective::Launcher;
use muster_formats::text;
use tempfile::NamedTempFile;

use crate::Error;

/// A program that is given a file, and starts its last line with a score. Higher is better.
#[derive(Clone, Debug)]
pub struct Script {
    /// As in Marian, it may come with an interpreter or arguments. No shell reads it.
    pub path: PathBuf,
    /// Those before the file.
    pub arguments: Vec<String>,
}

impl Script {
    /// The command. Any of its words may name a file that it reads.
    pub(super) fn words(&self) -> Vec<PathBuf> {
        let words = || self.path.to_string_lossy().split_whitespace().map(PathBuf::from).collect();
        let program = if self.path.is_file() { vec![self.path.clone()] } else { words() };
        program.into_iter().chain(self.arguments.iter().map(PathBuf::from)).collect()
    }

    pub(super) fn score_text(&self, text: &str) -> Result<f64, Error> {
        let file = NamedTempFile::new().and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        self.score_file(file.map_err(Error::writing(&std::env::temp_dir()))?.path())
    }

    pub(super) fn score_file(&self, file: &Path) -> Result<f64, Error> {
        let mut words = self.words().into_iter();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg(file).stdin(Stdio::null()).stderr(Stdio::inherit());
        Launcher::hide_from(&mut command);
        let output =
            command.output().map_err(|error| Error::ScriptNotStarted { script: self.path.clone(), error })?;
        let printed = text::decode(&output.stdout).trim_end().lines().last().unwrap_or_default().to_owned();
        match printed.split_whitespace().next().and_then(|word| word.parse::<f64>().ok()) {
            Some(score) if score.is_finite() && output.status.success() => Ok(score),
            _ => Err(Error::NoScore { script: self.path.clone(), printed, status: output.status }),
        }
    }
}
