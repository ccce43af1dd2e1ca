//! The resolver's settings for one service.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Overrides of the resolver's flags. What is not set follows the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tuning {
    pub hold_timeout: Option<Duration>,
    pub max_held: Option<usize>,
    pub early_release: Option<bool>,
    pub dial: Option<Dial>,
}

/// How the resolver reaches a workload.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dial {
    Pods,
    /// The private Service, for meshes that do not let pods be dialled.
    Service,
}

impl Dial {
    pub fn parse(text: &str) -> Result<Self, String> {
        clap::ValueEnum::from_str(text.trim(), true)
            .map_err(|_| "it must be pods or service".into())
    }
}

/// What a browser is shown while it waits for a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WaitingPage {
    /// The page may say why the pods are late, which names pods, images and the like.
    pub shows_details: bool,
    /// The user's own page.
    pub html: Option<String>,
}
