//! The files of a run: the model, and beside it its checkpoint, its corpus index and its copies. None of them may
//! be a file that the run reads.

use std::io::Write;
use std::path::{Path, PathBuf};

use muster_cli::destination::spare_inputs;
use muster_cli::exit::Failure;
use muster_formats::atomic::{AtomicFile, folder_of};
use muster_formats::lock::{WriterLock, beside};
use muster_nmt::model::{ModelFile, decoder_config};
use muster_nmt::options::Options;
use muster_nmt::{Error, Vocabularies};

/// The options that name a file to read, or may.
const INPUTS: [&str; 7] =
    ["config", "train-sets", "valid-sets", "vocabs", "segmenters", "valid-script-path", "valid-script-args"];
/// Those that name a file to write, besides the model and the index.
const OUTPUTS: [&str; 4] = ["valid-translation-output", "write-gradient", "log", "valid-log"];

pub struct Files {
    pub model: PathBuf,
    pub checkpoint: PathBuf,
    pub index: PathBuf,
    inputs: Vec<PathBuf>,
    /// Those whose names are known from the start, each with its option.
    outputs: Vec<(&'static str, PathBuf)>,
    _lock: Option<WriterLock>,
}

impl Files {
    /// Makes sure, before any work is done, that the model can be written; and if this process `writes` it,
    /// that no other does. `inputs` are those that no option names.
    pub fn claim(
        options: &Options,
        inputs: impl Iterator<Item = PathBuf>,
        writes: bool,
    ) -> Result<Self, Failure> {
        let model = options.path("model")?.unwrap_or_default();
        let refuse = |reason: &str| Failure::bad_input(format!("{}: {reason}", model.display()));
        ModelFile::format_of(&model)?;
        if model.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("a model is a plain file; give --model the path of one"));
        }
        let unwritable =
            |error| refuse(&format!("cannot write there: {error}; give --model a path in a writable folder"));
        std::fs::create_dir_all(folder_of(&model)).map_err(unwritable)?;
        let checkpoint = beside(&model, "checkpoint");
        let index = options.path("corpus-index")?.unwrap_or_else(|| beside(&model, "corpus"));
        let own = [model.clone(), checkpoint.clone(), beside(&model, "decoder.yml"), beside(&model, "lock")];
        let mut outputs = Vec::from(own.map(|path| ("model", path)));
        outputs.extend([index.clone(), beside(&index, "lock")].map(|path| ("corpus-index", path)));
        for name in OUTPUTS {
            outputs.extend(options.path(name)?.map(|path| (name, path)));
        }
        let mut files =
            Self { model: model.clone(), checkpoint, index, inputs: Vec::new(), outputs, _lock: None };
        // The script's path may come with an interpreter or arguments.
        let script_words = options.text("valid-script-path")?.split_whitespace().map(PathBuf::from);
        files.add_inputs(
            INPUTS.into_iter().flat_map(|name| options.paths(name)).chain(script_words).chain(inputs),
        )?;
        let busy =
            || refuse("another nmt-step is training this model; wait for it, or give --model another path");
        files._lock =
            writes.then(|| WriterLock::acquire(&model).map_err(unwritable)?.ok_or_else(busy)).transpose()?;
        Ok(files)
    }

    /// Refuses more `inputs` if the run would write over one of them.
    pub fn add_inputs(&mut self, inputs: impl Iterator<Item = PathBuf>) -> Result<(), Failure> {
        self.inputs.extend(inputs);
        if let Some(input) = self.inputs.iter().find(|input| is_copy_of(input, &self.model)) {
            return Err(Failure::bad_input(format!(
                "{}: writing its copies would replace the input {}; give --model another path",
                self.model.display(),
                input.display()
            )));
        }
        self.outputs.iter().try_for_each(|(name, path)| self.check_output(name, path))
    }

    /// Refuses to write `path` for the option `name` if it is an input, or the file of another option.
    pub fn check_output(&self, name: &str, path: &Path) -> Result<(), Failure> {
        spare_inputs(&format!("--{name}"), path, &self.inputs)?;
        let Some(place) = place_of(path) else { return Ok(()) };
        let may_share = |other: &str| other == name || (other.ends_with("log") && name.ends_with("log"));
        match self
            .outputs
            .iter()
            .find(|(other, path)| !may_share(other) && place_of(path).as_ref() == Some(&place))
        {
            Some((other, _)) => Err(Failure::bad_input(format!(
                "{}: both --{other} and --{name} would write it; give one of them another path",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// Writes `decoder.yml` beside `model`, which is the model or a copy of it.
    pub fn write_decoder_config(
        &self,
        model: &Path,
        vocabularies: &Vocabularies,
        options: &Options,
    ) -> Result<(), Failure> {
        let path = beside(model, "decoder.yml");
        self.check_output("model", &path)?;
        let written = decoder_config(model, vocabularies, options).and_then(|config| {
            let mut file = AtomicFile::create_as_sole_writer(&path)?;
            file.write_all(config.as_bytes())?;
            file.commit()
        });
        Ok(written.map_err(Error::writing(&path))?)
    }

    /// `model.iter500.npz`, as in Marian.
    pub fn numbered(&self, update: u64) -> PathBuf {
        self.model.with_extension(format!("iter{update}.{}", self.extension()))
    }

    /// `model.npz.best-bleu.npz`, as in Marian.
    pub fn tagged(&self, tag: &str) -> PathBuf {
        beside(&self.model, &format!("{tag}.{}", self.extension()))
    }

    fn extension(&self) -> String {
        self.model.extension().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// The same for every way to name a file that may not exist yet. A device has none, as it can be shared.
fn place_of(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        _ if path == Path::new("-") => None,
        Ok(place) => place.is_file().then_some(place),
        Err(_) => Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?)),
    }
}

/// Whether `path` has the name of a numbered or tagged copy of `model`.
fn is_copy_of(path: &Path, model: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (path.canonicalize(), folder_of(model).canonicalize()) else { return false };
    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (name, own, stem) = (text(path.file_name()), text(model.file_name()), text(model.file_stem()));
    let is_copy = [format!("{own}.best-"), format!("{own}.dev."), format!("{stem}.iter")]
        .iter()
        .any(|start| name.starts_with(start));
    folder_of(&path) == folder && is_copy && path.extension() == model.extension()
}
