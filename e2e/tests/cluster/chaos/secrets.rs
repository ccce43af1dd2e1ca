//! What is in a Secret shows nowhere else.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::Collector;
use k8s_openapi::ByteString;
use quintet::meta::kinds::SECRET;
use serde_json::json;

use super::{
    env::TestEnv,
    scenario::{MARKER, Scenario},
};

/// How every ServiceAccount token begins.
const TOKEN: &str = "eyJhbGciOi";
/// Shorter values, such as a user's name, are ordinary words.
const SHORTEST: usize = 20;

pub async fn secrets_never_show<S: Scenario>() -> Result<()> {
    let env = TestEnv::<S>::new().await?;
    let collector = Collector::start()?;
    env.api
        .put(
            SECRET,
            "apps/unrelated",
            json!({"stringData": {"key": MARKER}}),
        )
        .await?;
    env.run_clean(&[
        ("RUST_LOG", "trace"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint),
    ])
    .await?;
    env.scenario.corrupt_secrets().await?;

    let leader = env.leader()?;
    let mut places = vec![
        ("metrics", leader.admin("/metrics").await?.1),
        ("readiness", leader.admin("/readyz").await?.1),
    ];
    // This sends the last spans and Events.
    leader.process.terminate().await?;
    places.extend([
        ("log", leader.process.log()),
        ("traces", format!("{:?}", collector.spans())),
        ("Events", env.api.read("/api/v1/events").await?),
        ("objects", env.recorder.public()?),
    ]);
    ensure!(
        places[2].1.contains("TRACE") && !collector.spans().is_empty(),
        "it did not trace"
    );

    let mut needles = BTreeSet::from([MARKER.to_owned(), TOKEN.into()]);
    for encoded in env.recorder.secrets() {
        let decoded = String::from_utf8_lossy(
            &serde_json::from_value::<ByteString>(encoded.as_str().into())?.0,
        )
        .into_owned();
        // The middle of a key or a password. A kubeconfig has its token, and the rest of it is public.
        let lines = decoded.lines().filter(|line| !line.starts_with(['-', '{']));
        needles.extend(
            lines
                .map(Into::into)
                .chain([encoded])
                .filter(|needle: &String| needle.len() >= SHORTEST),
        );
    }
    for (place, text) in &places {
        for needle in &needles {
            let line = text.lines().find(|line| line.contains(needle.as_str()));
            line.map_or(Ok(()), |line| Err(anyhow::anyhow!("{line:.600}")))
                .with_context(|| format!("{needle:.40} is in the {place}"))?;
        }
    }
    Ok(())
}
