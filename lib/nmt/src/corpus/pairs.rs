//! Parallel text: two files line by line, or one with a tab in each line.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use muster_formats::text::Lines;

use crate::error::require;
use crate::{Defect, Error};

/// The most tokens of a sentence, `</s>` included. An index keeps a length in 13 bits.
pub const LONGEST_SENTENCE: usize = (1 << 13) - 1;
/// The most where no limit is given. A longer line is no sentence, and a model would lose its end.
pub const LONGEST_USUAL_SENTENCE: usize = 1000;

/// Parallel text to train on.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// The source's and the target's text, or one file with a tab in each line; `-` is standard input.
    pub files: Vec<PathBuf>,
    /// The most tokens of a side. By default it is the checkpoint's or 1,000, and many longer pairs are an error.
    pub max_length: Option<usize>,
    /// Whether a longer pair is cut, or else skipped.
    pub crops: bool,
    /// Where the pairs are kept as ids. By default that is beside the model.
    pub index: Option<PathBuf>,
}

impl Corpus {
    /// The pairs of one or two `files`.
    pub fn new(files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            files: files.into_iter().map(Into::into).collect(),
            max_length: None,
            crops: false,
            index: None,
        }
    }

    pub(crate) fn file(&self, side: usize) -> &Path {
        &self.files[side.min(self.files.len() - 1)]
    }

    /// Its files, for a message.
    pub(crate) fn name(&self) -> PathBuf {
        Vec::from_iter(self.files.iter().map(|file| file.to_string_lossy())).join(" and ").into()
    }
}

/// Refuses a limit that no sentence could keep, or no index hold.
pub fn check_length(limit: Option<usize>) -> Result<(), Error> {
    let fits = limit.is_none_or(|limit| (2..=LONGEST_SENTENCE).contains(&limit));
    require(fits, "max_length", limit, "2 to 8191")
}

/// A line of each side.
pub struct Line {
    pub source: String,
    /// `None` if a line does not have exactly one tab.
    pub target: Option<String>,
}

struct TextFile {
    path: PathBuf,
    lines: Lines,
}

impl TextFile {
    fn next(&mut self) -> Result<Option<Cow<'_, str>>, Error> {
        self.lines.next_line().map_err(Error::reading(&self.path))
    }
}

/// A reader of pairs.
pub struct Pairs {
    files: Vec<TextFile>,
    has_targets: bool,
}

impl Pairs {
    /// Opens one or two files. Unless it `has_targets`, each line is a source, and its target is empty.
    pub fn open(paths: &[PathBuf], has_targets: bool) -> Result<Self, Error> {
        let fits = paths.len() == 1 || (has_targets && paths.len() == 2);
        require(fits, "files", paths, "one, or two of pairs")?;
        let open = |path: &PathBuf| {
            Lines::open(path)
                .map(|lines| TextFile { path: path.clone(), lines })
                .map_err(Error::reading(path))
        };
        Ok(Self { files: paths.iter().map(open).collect::<Result<_, Error>>()?, has_targets })
    }

    /// The next pair. Files of unequal length are an error once the shorter ends.
    pub fn next(&mut self) -> Result<Option<Line>, Error> {
        let (first, others) = self.files.split_first_mut().expect("there is a file");
        let source = first.next()?;
        let [second] = others else {
            let alone = |source: Cow<'_, str>| Line { source: source.into(), target: Some(String::new()) };
            return Ok(source.map(|line| if self.has_targets { split(&line) } else { alone(line) }));
        };
        let target = second.next()?.map(String::from);
        if source.is_some() == target.is_some() {
            return Ok(source.map(|source| Line { source: source.into(), target }));
        }
        let longer = if target.is_some() { &mut *second } else { &mut *first };
        while longer.next()?.is_some() {}
        let [lines, other_lines] = [&first, &second].map(|file| file.lines.count());
        Err(Defect::Unaligned { lines, other: second.path.clone(), other_lines }.at(&first.path))
    }

    /// The next pair, where every line must be one.
    pub fn next_whole(&mut self) -> Result<Option<[String; 2]>, Error> {
        let Some(Line { source, target }) = self.next()? else { return Ok(None) };
        let TextFile { path, lines } = &self.files[0];
        Ok(Some([source, target.ok_or_else(|| Defect::NoTab(lines.count()).at(path))?]))
    }
}

fn split(line: &str) -> Line {
    match line.split_once('\t').filter(|(_, target)| !target.contains('\t')) {
        Some((source, target)) => Line { source: source.to_owned(), target: Some(target.to_owned()) },
        None if line.trim_ascii().is_empty() => Line { source: String::new(), target: Some(String::new()) },
        None => Line { source: line.to_owned(), target: None },
    }
}
