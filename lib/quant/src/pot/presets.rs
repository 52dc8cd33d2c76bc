//! The settings that a search tries before it guesses.

use std::collections::HashSet;

use crate::Precision::{self, Dynamic, Float, Int8, Static, Weights4, Weights8};
use crate::network::Kind;
use crate::{Estimator, Granularity, Harm, Quantiser, Settings};

/// What the user wants of a search.
#[derive(Clone, Copy)]
pub struct Aim {
    pub harm: Harm,
    /// Whether size is minimised or bounded.
    pub minds_size: bool,
    pub is_portable: bool,
}

/// By what does most of its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModelKind {
    Convolutional,
    Dense,
    /// Dense, with attention or embeddings.
    Transformer,
}

impl ModelKind {
    pub fn of(Quantiser { network, statistics, .. }: &Quantiser) -> Self {
        let convolutions = network.layers().filter(|(_, layer)| layer.is_convolution);
        let convolutions: HashSet<_> = convolutions.map(|(_, layer)| &layer.name).collect();
        let work = statistics.ranking.iter().filter(|ranked| convolutions.contains(&ranked.layer));
        if work.map(|ranked| ranked.work).sum::<f64>() > 0.5 {
            Self::Convolutional
        } else if network.tables.is_empty() && !network.units.iter().any(|unit| unit.kind == Kind::Product) {
            Self::Dense
        } else {
            Self::Transformer
        }
    }
}

pub struct Presets<'a> {
    pub base: &'a Settings,
    /// The most sensitive first.
    pub ranked: Vec<&'a str>,
    /// How many of them have a parameter of their own.
    pub singles: usize,
}

impl Presets<'_> {
    /// The base, with the first `count` layers in this other `way`.
    fn with(&self, count: usize, way: Precision) -> Settings {
        let own = |place| if place < count { way } else { Int8 };
        let layers = (0..self.singles).map(|place| (self.ranked[place].to_owned(), own(place))).collect();
        let float_layers = count.saturating_sub(self.singles);
        let spared_layers = if float_layers > 0 { way } else { Float };
        Settings { layers, float_layers, spared_layers, ..self.base.clone() }
    }

    /// The same, but with one layer left at least, and only if layers are searched.
    fn sparing(&self, count: usize, way: Precision) -> Settings {
        self.with(if self.singles > 0 { count.min(self.ranked.len() - 1) } else { 0 }, way)
    }

    fn whole(&self) -> Settings {
        self.with(0, Float)
    }

    pub fn float(&self) -> Settings {
        self.with(self.ranked.len(), Float)
    }

    /// Ours for what ONNX Runtime's own tools do, with scales per channel.
    pub fn recipes(&self, kind: ModelKind, aim: Aim) -> Vec<(&'static str, Settings)> {
        let plain = Settings {
            weight_bits: 8,
            bias_correction: false,
            range_estimator: Estimator::MinMax,
            ..self.whole()
        };
        let mut recipes = Vec::new();
        if kind != ModelKind::Convolutional {
            let dynamic = Settings { scheme: Dynamic, embeddings: Int8, fused: true, ..plain.clone() };
            recipes.push(("ONNX Runtime's dynamic recipe", dynamic));
        }
        recipes.push((
            "ONNX Runtime's static recipe",
            Settings { matmul_outputs: Int8, products: Int8, ..plain.clone() },
        ));
        if kind != ModelKind::Convolutional && !aim.is_portable {
            recipes
                .push(("ONNX Runtime's 4-bit recipe", Settings { scheme: Weights4, fused: true, ..plain }));
        }
        recipes
    }

    /// The most promising first. Some spare layers, so that a short search finds something accurate.
    pub fn all(&self, kind: ModelKind, aim: Aim) -> Vec<Settings> {
        let mut all =
            if kind == ModelKind::Transformer { self.for_transformers() } else { self.for_others() };
        let place = if kind == ModelKind::Transformer { 4 } else { 9 };
        all.splice(place..place, self.recipes(kind, aim).into_iter().map(|(_, recipe)| recipe));
        if kind == ModelKind::Dense {
            all.insert(4, Settings { scheme: Dynamic, ..self.whole() });
        }
        if aim.minds_size {
            let count = self.ranked.len();
            let small = |scheme, spared| Settings {
                scheme,
                embeddings: Int8,
                fused: true,
                separate_norms: true,
                ..self.sparing(spared, Weights8)
            };
            let mixtures = [0, count / 2, count.div_ceil(8), count / 4, count * 3 / 4]
                .map(|spared| small(Weights4, spared));
            all.splice(1..1, [small(Weights8, 0)].into_iter().chain(mixtures));
        }
        all
    }

    fn for_transformers(&self) -> Vec<Settings> {
        let count = self.ranked.len();
        let sparing = |layers, way| Settings {
            scheme: Dynamic,
            embeddings: Int8,
            weight_bits: 8,
            smoothing: true,
            fused: true,
            separate_norms: true,
            ..self.sparing(layers, way)
        };
        let best = || sparing(0, Float);
        vec![
            best(),
            Settings { weight_bits: 7, ..best() },
            sparing(1, Weights8),
            sparing(count.div_ceil(8).max(2), Weights8),
            Settings { scheme: Static, ..best() },
            Settings { scheme: Weights8, ..best() },
            Settings { smoothing: false, ..best() },
            sparing(count / 2, Weights8),
            Settings { fused: false, ..best() },
            sparing(count / 4, Weights8),
            // Where 8 bits overflow, all of those fail.
            Settings { weight_bits: 7, ..sparing(count.div_ceil(8), Weights8) },
            Settings { separate_norms: false, ..best() },
            Settings { scheme: Static, weight_bits: 7, ..sparing(count / 2, Float) },
            Settings { weight_bits: 7, embeddings: Float, ..sparing(count - 1, Float) },
        ]
    }

    /// The base, then single changes to it.
    fn for_others(&self) -> Vec<Settings> {
        let count = self.ranked.len();
        let in_float = |layers| self.sparing(layers, Float);
        vec![
            self.whole(),
            Settings { weight_bits: 8, ..self.whole() },
            in_float(1),
            in_float(count / 2),
            Settings { range_estimator: Estimator::Quantile, ..self.whole() },
            Settings { products: Int8, ..self.whole() },
            in_float(count.div_ceil(8).max(2)),
            Settings { matmul_outputs: Int8, ..self.whole() },
            in_float(count - 1),
            Settings { smoothing: true, ..self.whole() },
            Settings { range_estimator: Estimator::MinMax, ..self.whole() },
            Settings { range_estimator: Estimator::MeanMinMax, ..self.whole() },
            in_float(count / 4),
            Settings { granularity: Granularity::PerTensor, ..self.whole() },
            in_float(count * 3 / 4),
            Settings { between_layers: Float, ..self.whole() },
        ]
    }
}
