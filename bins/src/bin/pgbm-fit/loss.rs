//! The flags that say what to minimise.

use std::convert::Infallible;

use clap::Args;
use muster::boosting::{one_of, with_flags};
use muster_boost::{ExpressionError, Level, Link, Objective, Pointwise};
use muster_cli::exit::Failure;
use muster_formats::spelling;

const NAMES: [&str; 10] = [
    "squared",
    "absolute",
    "huber",
    "poisson",
    "gamma",
    "tweedie",
    "quantile",
    "logistic",
    "classes",
    "hierarchical",
];

#[derive(Args)]
#[command(next_help_heading = "Loss")]
pub struct LossFlags {
    /// squared, absolute, huber, poisson, gamma, tweedie, quantile, logistic, classes, hierarchical, or a formula such as
    /// '(pred - y)^2 * w' [default: classes for a target of words or booleans, and else squared]
    #[arg(long, value_name = "LOSS", allow_hyphen_values = true)]
    loss: Option<String>,

    /// The level of --loss quantile [default: 0.5]
    #[arg(long, value_name = "LEVEL")]
    quantile: Option<f64>,

    /// The error beyond which --loss huber is linear [default: two median absolute deviations of the target]
    #[arg(long, value_name = "ERROR")]
    huber_delta: Option<f64>,

    /// The power of --loss tweedie, between 1 and 2 [default: 1.5]
    #[arg(long, value_name = "POWER")]
    tweedie_power: Option<f64>,

    /// A level of --loss hierarchical, such as store,day or store,day:2 for twice the weight; or groups that
    /// --loss-command may sum over. May be repeated
    #[arg(long, value_name = "COLUMNS", value_parser = level)]
    group: Vec<Level>,

    /// A shell command that computes the derivatives, through a tensor file
    #[arg(long, value_name = "COMMAND", conflicts_with = "loss")]
    pub loss_command: Option<String>,

    /// Columns of numbers to give that command
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "loss_command")]
    loss_columns: Vec<String>,

    /// The scale of a formula's or a command's pred; log makes --loss hierarchical one of counts [default: identity]
    #[arg(long, value_name = "LINK")]
    #[arg(value_parser = one_of([("identity", Link::Identity), ("log", Link::Log), ("logit", Link::Logit)]))]
    link: Option<Link>,

    /// How a formula is differentiated
    #[arg(long, value_name = "METHOD", default_value = "exact", value_parser = ["exact", "approx"])]
    derivatives: String,
}

fn level(text: &str) -> Result<Level, Infallible> {
    let weighted =
        text.rsplit_once(':').and_then(|(columns, weight)| Some((columns, weight.trim().parse().ok()?)));
    let (columns, weight) = weighted.unwrap_or((text, 1.0));
    let columns = columns.split(',').map(str::trim).filter(|name| !name.is_empty());
    Ok(Level { columns: columns.map(str::to_owned).collect(), weight })
}

impl LossFlags {
    pub fn objective(&self) -> Result<Objective, Failure> {
        let text = self.loss.as_deref().unwrap_or_default();
        let name = &*text.trim().to_lowercase();
        let link = self.link.unwrap_or_default();
        let objective = if let Some(line) = &self.loss_command {
            Objective::Command {
                line: line.clone(),
                link,
                columns: self.loss_columns.clone(),
                groups: self.group.clone(),
            }
        } else if self.loss.is_none() {
            Objective::ByTarget
        } else if name == "classes" {
            Objective::Classes
        } else if name == "hierarchical" && self.group.is_empty() {
            return Err(Failure::bad_input(
                "--loss hierarchical needs its levels; add one such as --group store,day",
            ));
        } else if name == "hierarchical" && link == Link::Log {
            Objective::HierarchicalCounts(self.group.clone())
        } else if name == "hierarchical" {
            Objective::Hierarchical(self.group.clone())
        } else if name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
            Objective::Pointwise(self.pointwise(name)?)
        } else {
            let expression = text.parse().map_err(|fault: ExpressionError| {
                Failure::bad_input(format!("--loss {text:.80?}: {}", with_flags(fault.to_string(), None)))
            })?;
            Objective::Expression { expression, link, is_approximate: self.derivatives == "approx" }
        };
        let is_custom = matches!(objective, Objective::Expression { .. } | Objective::Command { .. });
        let is_hierarchical = name == "hierarchical";
        let has_groups = is_hierarchical || self.loss_command.is_some();
        for (flag, is_given, fits, loss) in [
            ("quantile", self.quantile.is_some(), name == "quantile", "--loss quantile"),
            ("huber-delta", self.huber_delta.is_some(), name == "huber", "--loss huber"),
            ("tweedie-power", self.tweedie_power.is_some(), name == "tweedie", "--loss tweedie"),
            ("group", !self.group.is_empty(), has_groups, "--loss hierarchical or --loss-command"),
            (
                "link",
                self.link.is_some(),
                is_custom || is_hierarchical && link != Link::Logit,
                "a formula or --loss-command, or as log to --loss hierarchical",
            ),
        ] {
            if is_given && !fits {
                return Err(Failure::bad_input(format!(
                    "--{flag} belongs to {loss}; add that, or leave it out"
                )));
            }
        }
        Ok(objective)
    }

    fn pointwise(&self, name: &str) -> Result<Pointwise, Failure> {
        Ok(match name {
            "squared" => Pointwise::Squared,
            "absolute" => Pointwise::Absolute,
            "huber" => Pointwise::Huber(self.huber_delta),
            "poisson" => Pointwise::Poisson,
            "gamma" => Pointwise::Gamma,
            "tweedie" => Pointwise::Tweedie(self.tweedie_power.unwrap_or(1.5)),
            "quantile" => Pointwise::Quantile(self.quantile.unwrap_or(0.5)),
            "logistic" => Pointwise::Logistic,
            _ => {
                let advice = spelling::advice(name, NAMES);
                return Err(Failure::bad_input(format!("there is no --loss {name:?}; {advice}")));
            }
        })
    }
}
