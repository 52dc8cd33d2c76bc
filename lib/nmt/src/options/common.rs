//! The options that training and translating share: files, threads, instructions and GPUs.

use std::path::{Path, PathBuf};

use muster_cpu::Simd;
use muster_gpu::{Gpu, Precision};

use super::Options;
use crate::{Cpu, Device, Error, FileSet, Hardware, Purpose, Segmenters, Share, VocabularyFiles};

const PRECISIONS: [(&str, Precision); 6] = [
    ("float32", Precision::Float32),
    ("f32", Precision::Float32),
    ("bfloat16", Precision::BFloat16),
    ("bf16", Precision::BFloat16),
    ("tf32", Precision::TensorFloat32),
    ("tensorfloat32", Precision::TensorFloat32),
];

impl Options {
    /// The `values` of an option that has one for both sides, or one for each, or none.
    pub(super) fn both_sides<T: Clone>(
        &self,
        name: &str,
        values: &[T],
        cure: &str,
    ) -> Result<Option<[T; 2]>, Error> {
        let sides =
            values.first().zip(values.last()).map(|(source, target)| [source.clone(), target.clone()]);
        if values.len() > 2 { Err(self.fault(name, cure)) } else { Ok(sides) }
    }

    /// The one or two files of parallel text, or none.
    pub(super) fn pairs(&self, name: &str) -> Result<Vec<PathBuf>, Error> {
        let paths = self.paths(name);
        let cure = match &paths[..] {
            [_, _, _, ..] => "give the source's and the target's file, or one with a tab in each line",
            [source, target] if source == Path::new("-") && target == source => {
                "standard input can be only one of the files; name it once, and put a tab in each line"
            }
            _ => return Ok(paths),
        };
        Err(self.fault(name, cure))
    }

    /// Those that are named, or else the `usual` ones. If there are neither, it asks for the `wanted` ones.
    pub(super) fn vocabularies(
        &self,
        usual: Option<[PathBuf; 2]>,
        wanted: &str,
    ) -> Result<VocabularyFiles, Error> {
        let cure = "give two files: the source's and the target's";
        let named = self.both_sides("vocabs", &self.paths("vocabs"), cure)?;
        let paths =
            named.or(usual).ok_or_else(|| self.fault("vocabs", format!("it is missing; give {wanted}")))?;
        let segmenters =
            self.both_sides("segmenters", &self.paths("segmenters"), "give two .spm files, or none")?;
        let segmenters = match segmenters {
            Some(_) if self.list("segmenters") == ["none"] => Segmenters::None,
            named => named.map_or(Segmenters::Beside, Segmenters::Named),
        };
        let max_unknown = self.number("max-unknown", 0.0..=1.0)?;
        Ok(VocabularyFiles { paths, segmenters, sizes: self.vocabulary_sizes()?, max_unknown })
    }

    /// The configs that were read, and the logs that the tool writes.
    pub fn own_files(&self) -> Result<FileSet, Error> {
        let mut files = FileSet { inputs: self.paths("config"), outputs: Vec::new() };
        files.add(Purpose::Log, self.path("log")?);
        files.add(Purpose::ValidationLog, self.path("valid-log")?);
        Ok(files)
    }

    /// The config that is to be printed in place of any work, if one is.
    pub fn dump(&self) -> Result<Option<String>, Error> {
        let kinds = [("", None), ("full", Some(true)), ("minimal", Some(false)), ("expand", Some(false))];
        Ok(self.choice("dump-config", &kinds)?.map(|is_full| self.to_yaml(is_full)))
    }

    /// The threads of each process, if they are given.
    pub fn threads(&self) -> Result<Option<usize>, Error> {
        Ok(Some(self.number("threads", 0..=4096)?).filter(|&count| count > 0))
    }

    fn wants_all_devices(&self) -> bool {
        matches!(self.list("devices")[..], [only] if only.eq_ignore_ascii_case("all"))
    }

    /// The GPUs of this host that are named.
    pub(super) fn devices(&self) -> Result<Vec<usize>, Error> {
        match self.wants_all_devices() {
            true if Gpu::has_driver() => Ok((0..Gpu::visible()?).collect()),
            true => Ok(Vec::new()),
            false => self.numbers("devices", 0..=4095),
        }
    }

    /// The numbers of the GPUs that are named for the process with this `share` of its host. `wants_gpu` overrules
    /// the options.
    pub fn gpus(
        &self,
        wants_gpu: Option<bool>,
        share: Share,
        note: impl Fn(String),
    ) -> Result<Vec<usize>, Error> {
        let Share { number, count } = share;
        let listed = self.devices()?;
        if self.wants_all_devices() && listed.is_empty() && wants_gpu.is_none() {
            note("this runs on the CPU, as this machine has no NVIDIA driver".into());
        }
        // Marian's configs name devices wherever they run, and CPU threads overrule those.
        let reason_for_cpu = match wants_gpu {
            Some(false) if !listed.is_empty() => Some("--device is cpu"),
            _ if listed.is_empty() || wants_gpu.is_some() || self.is_flag("devices") => None,
            _ if self.threads()?.is_some() => Some("threads are given"),
            _ => (!Gpu::has_driver()).then_some("this machine has no NVIDIA driver"),
        };
        if let Some(reason) = reason_for_cpu {
            note(format!("this runs on the CPU in spite of the devices that are named, as {reason}"));
            return Ok(Vec::new());
        }
        if listed.len() % count != 0 || (1..listed.len()).any(|at| listed[..at].contains(&listed[at])) {
            let fault = format!(
                "the {count} rank(s) of this host each need as many GPUs of their own; name each once"
            );
            return Err(self.fault("devices", fault));
        }
        Ok(listed[number * listed.len() / count..][..listed.len() / count].to_vec())
    }

    /// The `gpus` with their kernels loaded, or without any the CPU. What that cannot do goes to `note`.
    pub fn hardware(&self, gpus: &[Gpu], note: impl Fn(String)) -> Result<Hardware, Error> {
        let (precision, quantises) = self.precision()?.map_or((Precision::Float32, true), |own| (own, false));
        if quantises && !gpus.is_empty() {
            return Err(
                self.fault("precision", "int8 runs only on the CPU; give bfloat16, or leave the GPUs out")
            );
        } else if !gpus.is_empty() {
            return Ok(Hardware::Gpus(
                gpus.iter().map(|gpu| Device::new(gpu, precision)).collect::<Result<_, _>>()?,
            ));
        }
        let choices = Vec::from_iter(Simd::available().into_iter().map(|simd| (simd.name(), simd)));
        let from_environment = std::env::var("MUSTER_SIMD").unwrap_or_default();
        let name = [self.text("simd")?, &from_environment].into_iter().find(|name| !name.is_empty());
        let cpu = Cpu {
            simd: name.map_or(Ok(Simd::fastest()), |name| self.choose("simd", name, &choices))?,
            precision,
            quantises,
        };
        if precision != Precision::Float32 && !cpu.rounds_factors() {
            let wanted = if precision == Precision::BFloat16 { "bfloat16" } else { "tf32" };
            note(format!("this CPU's {} has no {wanted} products, so it computes in float32", cpu.name()));
        }
        Ok(Hardware::Cpu(cpu))
    }

    /// `None` is int8.
    fn precision(&self) -> Result<Option<Precision>, Error> {
        let given = self.list("precision");
        if given.contains(&"float16") {
            return Err(self.fault("precision", "there is no float16 here; give bfloat16 or float32"));
        }
        // Marian's further values are the optimiser's and the saved model's.
        for value in given.iter().skip(1) {
            self.choose("precision", value, &PRECISIONS[..2])?;
        }
        let choices =
            [&PRECISIONS.map(|(name, precision)| (name, Some(precision)))[..], &[("int8", None)]].concat();
        self.choose("precision", given.first().unwrap_or(&"float32"), &choices)
    }
}
