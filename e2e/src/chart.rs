//! Where charts are, and how Helm is run on them.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use crate::run;

/// The namespace of every release.
pub const NAMESPACE: &str = "quintet";
/// Makes `helm template` render the pre-delete hook, as an install does.
pub const WITH_HOOK: &str = "--api-versions=batch/v1/Job";
/// Names a folder with the packaged charts, their images, and `bin`, to use in place of the checkout's.
pub const SHIPPED: &str = "QUINTET_SHIPPED";

/// A file or folder of the checkout.
pub fn in_checkout(path: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(std::env::var("QUINTET_ROOT")?).join(path))
}

/// What `helm package` calls the chart.
pub fn package_of(chart: &str) -> String {
    format!("{chart}-{}.tgz", env!("CARGO_PKG_VERSION"))
}

/// Runs Helm on `chart`, which is the name of a Quintet chart, a whole path or an `oci://` URL on
/// loopback. `verb` ends with the name of the release.
pub async fn helm(mut helm: Command, verb: &[&str], chart: &str, values: &Value) -> Result<String> {
    let path = match std::env::var_os(SHIPPED) {
        _ if chart.contains('/') => chart.into(),
        Some(folder) => PathBuf::from(folder).join(package_of(chart)),
        None => in_checkout("charts")?.join(chart),
    };
    helm.args(verb)
        .arg(path)
        .args(["--namespace", NAMESPACE, "--plain-http", "--values", "-"]);
    run(&mut helm, &values.to_string()).await
}

/// `helm template`, which asks no cluster. `arguments` end with the name of the release.
pub async fn template(arguments: &[&str], chart: &str, values: &Value) -> Result<String> {
    let mut command = Command::new("helm");
    command.env("KUBECONFIG", "/dev/null").arg("template");
    helm(command, arguments, chart, values).await
}

/// The objects that an install of `chart` as `release` applies. Each rendering is made once.
pub async fn render(release: &str, chart: &str, values: &Value) -> Result<Vec<Value>> {
    static RENDERED: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::new(BTreeMap::new());
    let key = format!("{release} {chart} {values}");
    if let Some(objects) = RENDERED.lock().get(&key) {
        return Ok(objects.clone());
    }
    let objects = objects_in(&template(&[WITH_HOOK, release], chart, values).await?)?;
    RENDERED.lock().insert(key, objects.clone());
    Ok(objects)
}

/// Parses YAML documents, or JSON objects that follow one another.
pub fn objects_in(manifests: &str) -> Result<Vec<Value>> {
    let as_json = serde_json::Deserializer::from_str(manifests).into_iter();
    if let Ok(objects) = as_json.collect() {
        return Ok(objects);
    }
    let documents = serde_yaml::Deserializer::from_str(manifests).map(Value::deserialize);
    Ok(documents
        .filter(|document| !matches!(document, Ok(Value::Null)))
        .collect::<Result<_, _>>()?)
}
