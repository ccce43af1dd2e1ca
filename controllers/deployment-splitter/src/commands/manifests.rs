//! Prints what a command would apply.

use crate::plan::joining::Manifest;

/// `manifests` as a YAML stream.
pub fn to_yaml<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> anyhow::Result<String> {
    let mut text = String::new();
    for manifest in manifests {
        text.extend(["---\n", &serde_yaml::to_string(&manifest.object)?]);
    }
    Ok(text.trim_end().into())
}
