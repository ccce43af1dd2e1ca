//! One line of the table.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Row {
    what: String,
    unit: String,
    samples: Vec<f64>,
    target: Option<Target>,
    baseline: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Target {
    AtMost(f64),
    NeverAbove(f64),
    AtLeast(f64),
}

impl Row {
    pub const HEAD: &str =
        "| What | Median | Range | Runs | Target | Baseline |\n|---|---|---|---|---|---|";

    pub fn new(
        what: impl Into<String>,
        unit: &str,
        samples: impl IntoIterator<Item = f64>,
    ) -> Self {
        let samples = samples.into_iter().collect();
        Self {
            what: what.into(),
            unit: unit.into(),
            samples,
            target: None,
            baseline: String::new(),
        }
    }

    pub fn at_most(self, target: f64) -> Self {
        Self {
            target: Some(Target::AtMost(target)),
            ..self
        }
    }

    /// For a limit that every run must keep, and not just the median.
    pub fn never_above(self, target: f64) -> Self {
        Self {
            target: Some(Target::NeverAbove(target)),
            ..self
        }
    }

    pub fn at_least(self, target: f64) -> Self {
        Self {
            target: Some(Target::AtLeast(target)),
            ..self
        }
    }

    /// What something else reached in the same run, in the same unit.
    pub fn beside(self, name: &str, samples: &[f64]) -> Self {
        let spread = if samples.len() > 1 {
            format!(" ({})", range(samples))
        } else {
            String::new()
        };
        Self {
            baseline: format!(
                "{name}: {}{}{spread}",
                round(median(samples)),
                self.suffix()
            ),
            ..self
        }
    }

    /// What something that is not run here reached elsewhere.
    pub fn quoting(self, figure: &str) -> Self {
        Self {
            baseline: format!("{figure}, not from this run"),
            ..self
        }
    }

    fn suffix(&self) -> String {
        if ["", "×", "%"].contains(&&*self.unit) {
            self.unit.clone()
        } else {
            format!(" {}", self.unit)
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            what,
            samples,
            baseline,
            ..
        } = self;
        let median = median(&self.samples);
        let verdict = |is_met| if is_met { "" } else { ", **missed**" };
        let target = match self.target {
            Some(Target::AtMost(most)) => format!("≤ {}{}", round(most), verdict(median <= most)),
            Some(Target::NeverAbove(most)) => {
                format!(
                    "all ≤ {}{}",
                    round(most),
                    verdict(percentile(samples, 100) <= most)
                )
            }
            Some(Target::AtLeast(least)) => {
                format!("≥ {}{}", round(least), verdict(median >= least))
            }
            None => String::new(),
        };
        let range = if samples.len() > 1 {
            range(samples)
        } else {
            String::new()
        };
        let runs = samples.len();
        write!(
            f,
            "| {what} | {}{} | {range} | {runs} | {target} | {baseline} |",
            round(median),
            self.suffix()
        )
    }
}

/// By nearest rank, so it is a value that was measured. With no samples it meets no target.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get((sorted.len() * percent).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}

#[expect(
    clippy::cast_precision_loss,
    reason = "nothing here is counted beyond 2^52"
)]
pub fn real(count: impl TryInto<u64>) -> f64 {
    count.try_into().map_or(f64::NAN, |count| count as f64)
}

fn range(samples: &[f64]) -> String {
    format!(
        "{}–{}",
        round(percentile(samples, 0)),
        round(percentile(samples, 100))
    )
}

fn round(value: f64) -> String {
    let decimals = [100.0, 1.0]
        .iter()
        .filter(|&&limit| value < limit && value.fract() != 0.0)
        .count();
    format!("{value:.decimals$}")
}
