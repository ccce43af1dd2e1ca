//! `recommend`: prints the callers' Sidecars, for those who keep them in Git.

use quintet::app::print;
use serde_json::json;

use super::review::{CallerFlags, CallerReview, Review};
use crate::api::{kinds::SIDECAR, names::RECOMMENDED};

pub async fn run(flags: CallerFlags) -> anyhow::Result<()> {
    let (cluster, scope) = flags.connect().await?;
    let review = Review::read(&cluster, scope, |_| {}).await?;
    let documents = review.callers().map(|caller| document(&caller));
    let documents: Vec<String> = documents.collect::<Result<_, _>>()?;
    // An empty file would make a tool that prunes delete every Sidecar.
    anyhow::ensure!(
        !documents.is_empty(),
        "there are no callers; to make some, annotate a Namespace with lazy-xds=observe"
    );
    print(documents.concat().trim_end())
}

/// A caller's Sidecar, or a comment on why it should have none. The output has no time in it, so it
/// changes only when a Sidecar does.
fn document(review: &CallerReview) -> Result<String, serde_yaml::Error> {
    let key = review.key;
    let comment = |text: String| format!("# {key}: {}\n", text.replace(char::is_control, " "));
    if !review.caller.obstacles.is_empty() {
        return Ok(comment(format!(
            "no Sidecar: {}",
            review.caller.obstacles.join("; ")
        )));
    }
    let mut sidecar = review.planned_sidecar();
    sidecar["apiVersion"] = SIDECAR.api_version.into();
    sidecar["kind"] = SIDECAR.name.into();
    // The name is not that of the controller's own Sidecar, which gives way to this one.
    let name = format!("recommended-{}", key.name);
    sidecar["metadata"] =
        json!({"name": name, "namespace": key.namespace, "annotations": {RECOMMENDED: "true"}});
    let caution = review
        .missing_evidence
        .as_ref()
        .map(|why| comment(format!("check this one: {why}")));
    Ok(format!(
        "---\n{}{}",
        caution.unwrap_or_default(),
        serde_yaml::to_string(&sidecar)?
    ))
}
