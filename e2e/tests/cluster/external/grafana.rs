//! The dashboards, against Grafana's JSON schemas.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::api::scylla_monitoring::{Rig, dashboards, items, monitor_two_clusters};
use crate::runner::{Need, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        dashboards_fit_grafanas_schema
            .needs(Need::Optional("GRAFANA_SCHEMAS"))
            .needs(Need::Program("check-jsonschema")),
    ]
}

/// `GRAFANA_SCHEMAS` is the folder `jsonschema` of Grafana's Foundation SDK.
pub async fn dashboards_fit_grafanas_schema() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    monitor_two_clusters(&rig).await?;
    let dashboards = dashboards(&rig.api).await?;
    let folder = tempfile::tempdir()?;
    let queries = dashboards
        .iter()
        .flat_map(|dashboard| items(&dashboard["panels"]))
        .flat_map(|panel| items(&panel["targets"]));
    for (schema, objects) in [
        ("dashboard", dashboards.iter().collect::<Vec<_>>()),
        ("prometheus", queries.collect()),
    ] {
        let mut check = tokio::process::Command::new("check-jsonschema");
        check.arg("--schemafile").arg(format!(
            "{}/{schema}.jsonschema.json",
            std::env::var("GRAFANA_SCHEMAS")?
        ));
        for (number, object) in objects.iter().enumerate() {
            let path = folder.path().join(format!("{schema}-{number}.json"));
            std::fs::write(&path, object.to_string())?;
            check.arg(path);
        }
        let output = check.output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
    }
    Ok(())
}
