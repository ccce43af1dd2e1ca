//! What a chart prints when it is installed.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane,
    chart::{NAMESPACE, helm, objects_in},
    ensure_eq, eventually, run,
    scenarios::Chart,
};

/// An indented paragraph is something to paste.
pub async fn the_steps_in_the_notes_work_as_printed() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    api.namespace(NAMESPACE).await?;
    for chart in Chart::ALL {
        chart.prepare(api).await?;
        let printed = helm(
            api.command("helm"),
            &["install", chart.name()],
            chart.name(),
            &chart.values("node"),
        )
        .await?;
        let (_, notes) = printed.split_once("NOTES:").context("it has no notes")?;
        // Discovery and the OpenAPI document learn of a CRD a moment later.
        for crd in api
            .kubectl("get crds -o jsonpath={.items[*].metadata.name}")
            .await?
            .split_whitespace()
        {
            eventually("it is explained", async || {
                api.kubectl(&format!("explain {crd}")).await
            })
            .await?;
        }
        let steps: Vec<&str> = notes
            .split("\n\n")
            .filter(|paragraph| paragraph.starts_with("  "))
            .collect();
        ensure!(steps.len() >= 2, "it names no next step: {notes}");
        for step in steps {
            if step.starts_with("  kubectl") || step.starts_with("  deployment-splitter") {
                // No pod runs here, there is no member, and a watch would never end.
                let once = step
                    .replace(" --member-context", " --print --member-context")
                    .replace(" --watch", "")
                    .replace("rollout status", "rollout status --watch=false");
                let script = once.replace("NAMESPACE", NAMESPACE);
                run(api.command("bash").args(["-eo", "pipefail"]), &script).await?;
            } else {
                ensure_eq!(
                    objects_in(step)?,
                    objects_in(include_str!(
                        "../../../../../examples/virtualservice-mesh.yaml"
                    ))?
                );
            }
        }
    }
    Ok(())
}
