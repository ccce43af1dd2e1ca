//! The SBOM, in CycloneDX 1.6. It has no time and no serial number, so that the same build gives
//! the same image.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::component::Component;

/// The SBOM of the program `name`, which is one of `components`.
pub fn document(name: &str, components: &[Component]) -> Result<Value> {
    let (programs, libraries): (Vec<_>, Vec<_>) = components
        .iter()
        .partition(|component| component.is_own && component.name == name);
    let program = programs
        .first()
        .with_context(|| format!("{name} is not one of Quintet's crates"))?;
    let libraries = libraries.iter().map(|library| entry(library, "library"));
    let dependencies = components
        .iter()
        .map(|component| json!({"ref": component.purl, "dependsOn": component.dependencies}));
    Ok(json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": entry(program, "application")},
        "components": libraries.collect::<Vec<_>>(),
        "dependencies": dependencies.collect::<Vec<_>>(),
    }))
}

fn entry(component: &Component, kind: &str) -> Value {
    let mut entry = json!({
        "type": kind,
        "bom-ref": component.purl,
        "name": component.name,
        "version": component.version,
        "purl": component.purl,
        "licenses": [{"expression": component.license}],
    });
    if let Some(url) = &component.repository {
        entry["externalReferences"] = json!([{"type": "vcs", "url": url}]);
    }
    entry
}
