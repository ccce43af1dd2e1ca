//! The checkout and the binaries of the last release.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use e2e::{chart::objects_in, scenarios::Chart};
use serde_json::Value;

/// The variable that names the release's checkout.
pub const SOURCE: &str = "QUINTET_RELEASED";
/// The variable that names the folder of its binaries.
const BINARIES: &str = "QUINTET_RELEASED_BIN";

pub struct Released {
    source: PathBuf,
    binaries: PathBuf,
}

impl Released {
    /// The tag of its images on the node.
    pub const TAG: &str = "released";

    pub fn find() -> Result<Self> {
        Ok(Self {
            source: std::env::var(SOURCE)?.into(),
            binaries: std::env::var(BINARIES)?.into(),
        })
    }

    pub fn binary(&self, chart: Chart) -> PathBuf {
        self.binaries.join(chart.name())
    }

    pub fn chart(&self, chart: Chart) -> String {
        format!("{}/charts/{}", self.source.display(), chart.name())
    }

    pub fn read(&self, path: &str) -> Result<String> {
        fs::read_to_string(self.source.join(path))
            .with_context(|| format!("cannot read the release's {path}"))
    }

    pub fn example(&self, name: &str) -> Result<String> {
        self.read(&format!("examples/{name}.yaml"))
    }

    /// The name and text of each example that kubectl can apply.
    pub fn manifests(&self) -> Result<Vec<(String, String)>> {
        let mut manifests = Vec::new();
        for entry in fs::read_dir(self.source.join("examples"))? {
            let path = format!("examples/{}", entry?.file_name().display());
            let text = self.read(&path)?;
            if objects_in(&text).is_ok_and(|objects| objects[0]["apiVersion"].is_string()) {
                manifests.push((path, text));
            }
        }
        Ok(manifests)
    }

    /// The values that its manual suggests for production.
    pub fn production_values(&self, chart: Chart) -> Result<Value> {
        let mut values: serde_json::Map<_, _> = serde_yaml::from_str(&self.example("values")?)?;
        if matches!(chart, Chart::CstorReplica) {
            values.remove("replicas");
            values.remove("topologySpreadConstraints");
        }
        Ok(values.into())
    }
}
