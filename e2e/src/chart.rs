//! Where charts are, and how they are installed.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::{Api, run};

/// Every release lives here.
pub(crate) const NAMESPACE: &str = "quintet";

/// Runs helm on a chart in the checkout. `verb` ends with the name of the release.
pub(crate) async fn helm(api: &Api, verb: &[&str], chart: &str, values: &Value) -> Result<String> {
    let path = PathBuf::from(std::env::var("QUINTET_ROOT")?).join("charts").join(chart);
    let mut helm = api.command("helm");
    run(helm.args(verb).arg(path).args(["--namespace", NAMESPACE, "--values", "-"]), &values.to_string()).await
}
