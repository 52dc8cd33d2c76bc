//! Writes a model as a folder that other toolkits load.

use std::process::ExitCode;

use muster::translation::translate::Notes;
use muster::translation::{self, Described, Flags};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_nmt::options::{EXPORTER, Tool};
use muster_nmt::{Model, Vocabularies};
use serde_json::json;

struct Export;

impl Described for Export {
    const TOOL: Tool = EXPORTER;
    const TEXTS: [&'static str; 3] = [
        "nmt-export",
        "Writes a translation model as a folder for transformers, or for Marian and CTranslate2's converter",
        "Example:\n  nmt-export --model run/model.safetensors --vocabs joint.spm joint.spm --beam-size 4 --normalize 1 \\\n    \
         --to transformers --out published",
    ];
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags<Export>) -> Result<Exit, Failure> {
    let mut options = flags.options()?;
    if let Some(config) = options.dump()? {
        return translation::print(&config);
    }
    let (model, vocabularies, export) = options.export()?;
    let write = || {
        let model = Model::open(&model, options.architecture().ok().as_ref())?;
        export.write(&model, &Vocabularies::open(&vocabularies)?, &Notes(&options))
    };
    let files = write().map_err(|error| translation::explained(&options, error))?;
    emit(&json!({"event": "done", "out": export.folder.to_string_lossy(), "files": files}))
        .map(|()| Exit::Done)
}
