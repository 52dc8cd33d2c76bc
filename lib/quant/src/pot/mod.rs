//! A search over settings, as a config of OpenVINO's Post-training Optimization Tool describes it.

mod config;
mod ignored;
mod margin;
mod presets;
mod space;
mod study;

pub use config::PotConfig;
