//! Over generated meshes, a restricted sidecar treats every call as it did with the whole mesh.
//!
//! istiod is real, and is started afresh for each reading, so that it has seen every object.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use e2e::{
    ThirdParty,
    envoy::{self, Stream},
    eventually,
    scenarios::virtualservice::configure_mesh,
    text,
};
use quintet::meta::kinds;
use serde_json::{Value, json};

use super::{
    config::{Config, Pod},
    generated::{CALLERS, Callee, Generated, LAZY_ROUTE, NAMESPACES, NEIGHBOUR, UNDISCOVERED},
    matching::{Call, Handling, Opening, can_use_mtls},
    mesh::shell,
    process::Istiod,
};
use crate::api::virtualservice::{RECORD, Rig};

const PODS: [Pod; 3] = [CALLERS[0], CALLERS[1], NEIGHBOUR];

/// `MESH_SEEDS=100..150` gives other meshes.
fn seeds() -> Result<Range<u64>> {
    let Ok(range) = std::env::var("MESH_SEEDS") else {
        return Ok(0..6);
    };
    let (first, end) = range.split_once("..").context("MESH_SEEDS is no range")?;
    Ok(first.parse()?..end.parse()?)
}

pub async fn no_call_changes() -> Result<()> {
    shell("ip route add local 10.0.0.0/8 dev lo").await?;
    let mut lazy_calls = 0;
    let mut failures = Vec::new();
    for seed in seeds()? {
        match compare(seed).await {
            Ok(calls) => lazy_calls += calls,
            Err(error) => failures.push(format!("in the mesh of seed {seed}: {error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    ensure!(
        lazy_calls > 0,
        "every callee was imported, so no first call was compared"
    );
    Ok(())
}

/// Returns how many calls were first calls.
async fn compare(seed: u64) -> Result<usize> {
    let mesh = Generated::new(seed, seed.is_multiple_of(2));
    let rig = Rig::install(json!({})).await?;
    populate(&rig, &mesh).await?;
    let whole = configs(&rig, false).await?;

    for caller in CALLERS {
        rig.api
            .annotate(kinds::SERVICE, &caller.key(), "lazy-xds", Some("true"))
            .await?;
    }
    let (_controller, receiver) = rig.start().await?;
    for caller in CALLERS {
        teach(&rig, &receiver, caller, &[], "marker-1").await?;
    }
    let cold = configs(&rig, true).await?;
    let mut first_calls = 0;

    for (pod, (whole, cold)) in PODS.into_iter().zip(whole.iter().zip(&cold)) {
        let is_caller = pod != NEIGHBOUR;
        let calls = changed_calls(&mesh, pod, whole, cold)?;
        first_calls += calls.len();
        if is_caller {
            teach(&rig, &receiver, pod, &calls, "marker-2").await?;
        } else {
            ensure!(
                calls.is_empty(),
                "the neighbour has lost its cluster for {:?}",
                calls[0]
            );
        }
    }

    for caller in CALLERS {
        until_written(&rig, caller).await?;
    }

    let warm = configs(&rig, true).await?;
    for (pod, (whole, warm)) in PODS.into_iter().zip(whole.iter().zip(&warm)) {
        let calls =
            changed_calls(&mesh, pod, whole, warm).context("after the calls were learned")?;
        ensure!(
            calls.is_empty(),
            "{} has not learned {:?}",
            pod.key(),
            calls[0]
        );
    }
    let calls = PODS
        .iter()
        .flat_map(|pod| mesh.calls_from(pod.namespace))
        .count();
    let whole = whole[0].clusters();
    let cold = cold[0].clusters();
    eprintln!(
        "seed {seed}: {calls} calls, {first_calls} of them first calls; {cold} of {whole} clusters"
    );
    Ok(first_calls)
}

async fn populate(rig: &Rig, mesh: &Generated) -> Result<()> {
    let api = &rig.api;
    ThirdParty::GATEWAY_API.install(api).await?;
    let discovered = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [UNDISCOVERED]});
    configure_mesh(
        api,
        json!({"discoverySelectors": [{"matchExpressions": [discovered]}]}),
    )
    .await?;

    for namespace in NAMESPACES {
        api.namespace(namespace).await?;
    }
    for marker in ["mesh/marker-1", "mesh/marker-2"] {
        api.put(
            kinds::SERVICE,
            marker,
            json!({"spec": {"ports": [{"name": "tcp", "port": 1}]}}),
        )
        .await?;
    }
    for (kind, key, object) in &mesh.objects {
        api.put(*kind, key, object.clone()).await?;
        if let Some(status) = object.get("status") {
            api.patch_status(*kind, key, status.clone()).await?;
        }
    }
    Ok(())
}

/// What istiod generates for each of [`PODS`].
async fn configs(rig: &Rig, has_written_objects: bool) -> Result<Vec<Config>> {
    let istiod = Istiod::start(&rig.plane)?;
    let mut configs = Vec::new();
    for pod in PODS {
        configs.push(Config::of(pod, |_| true).await?);
    }
    if has_written_objects {
        istiod.validate_written_objects(&rig.api).await?;
    }
    istiod.stop().await?;
    Ok(configs)
}

/// Logs `calls`, and after them one to `marker`. Returns once the Sidecar has followed.
async fn teach(rig: &Rig, receiver: &str, pod: Pod, calls: &[&Call], marker: &str) -> Result<()> {
    let stream = Stream::of_logs_from(Some(pod.ip.parse()?), receiver, &pod.id());
    for call in calls {
        let authority = if let Opening::Http(authority) = &call.opening {
            authority.as_str()
        } else {
            ""
        };
        stream.send(&envoy::entry(&call.address, authority, ""));
    }
    stream.send(&envoy::entry("", &format!("{marker}.mesh"), ""));
    stream.close().await?;
    let has_marker =
        |record: &Value| record["spec"]["callees"][format!("mesh/{marker}")].is_object();
    rig.api
        .until(RECORD, &pod.key(), "has the marker", has_marker)
        .await?;
    until_written(rig, pod).await
}

async fn until_written(rig: &Rig, pod: Pod) -> Result<()> {
    eventually("the Sidecar is written", async || {
        let explanation = rig.command(&format!("explain {}", pod.key())).await?;
        ensure!(
            explanation.contains("is restricted by Sidecar"),
            "{explanation}"
        );
        Ok(())
    })
    .await
}

/// The calls that no longer have their callee's own cluster. Fails if any call has another result.
fn changed_calls<'a>(
    mesh: &'a Generated,
    pod: Pod,
    whole: &Config,
    restricted: &Config,
) -> Result<Vec<&'a Call>> {
    let mut changed = Vec::new();
    let mut faults = Vec::new();
    for (call, callee) in mesh.calls_from(pod.namespace) {
        let before = whole.handling(call)?;
        let after = restricted.handling(call)?;
        if before == after
            || (
                mtls_to_dialled_address(&before),
                mtls_to_dialled_address(&after),
            ) == (Some(false), Some(false))
        {
            continue;
        }
        // An older istiod has no route for a name with a final dot. Such a call may gain mTLS.
        let has_final_dot =
            matches!(&call.opening, Opening::Http(host) if host.contains("local.:"));
        if has_final_dot
            && callee.as_ref().is_some_and(|callee| callee.has_sidecar)
            && [&before, &after].map(mtls_to_dialled_address) == [Some(false), Some(true)]
        {
            continue;
        }
        match check_first_call(callee.as_ref(), &before, &after) {
            Ok(()) => changed.push(call),
            Err(why) => {
                faults.push(format!(
                    "{call:?} went to {:?}, and now to {:?}: {why}",
                    names(&before),
                    names(&after)
                ));
            }
        }
    }
    ensure!(
        faults.is_empty(),
        "{} calls of {} have changed:\n{}",
        faults.len(),
        pod.key(),
        faults[..faults.len().min(12)].join("\n")
    );
    Ok(changed)
}

/// Fails unless sending a call to the dialled address does for it what its own cluster did.
fn check_first_call(callee: Option<&Callee>, before: &Handling, after: &Handling) -> Result<()> {
    let route_name = |handling: &Handling| handling.route.map(|route| route["name"].clone());
    if before.clusters == after.clusters
        && [before, after].map(route_name) == [LAZY_ROUTE, "default"].map(|it| Some(it.into()))
    {
        // Another import has brought the callee, but not the route that may be skipped.
        return Ok(());
    }
    let has_mtls = mtls_to_dialled_address(after).context("it is routed differently")?;
    let callee = callee.context("the dialled address leads nowhere")?;
    let [(name, Some(cluster))] = before.clusters[..] else {
        anyhow::bail!("it was refused, or split")
    };
    ensure!(
        name.ends_with(&format!("||{}", callee.host)),
        "it has lost its route, or its lack of one"
    );
    let is_harmless = |route: &Value| {
        ["default", LAZY_ROUTE].contains(&text(&route["name"]))
            && route["route"]["hashPolicy"].is_null()
    };
    ensure!(before.route.is_none_or(is_harmless), "it skips a rule");
    ensure!(
        !cluster.to_string().contains("proxy_protocol"),
        "it skips the PROXY protocol"
    );
    // A port with no declared protocol is routed by request only once it is imported.
    ensure!(
        after.route.is_some() == before.route.is_some()
            || (after.route.is_none() && !callee.has_sidecar),
        "it is proxied at another layer"
    );

    let was_mtls = if cluster["transportSocket"].is_null() {
        // Automatic mTLS is chosen for each endpoint.
        can_use_mtls(cluster) && callee.has_sidecar
    } else {
        ensure!(
            can_use_mtls(cluster) && has_mtls,
            "it skips the TLS of a rule"
        );
        true
    };

    ensure!(
        has_mtls == was_mtls,
        "its mTLS was {was_mtls}, and is {has_mtls}"
    );
    Ok(())
}

/// Whether a call has mTLS, if it goes to the dialled address for want of a route.
fn mtls_to_dialled_address(handling: &Handling) -> Option<bool> {
    let [(name, Some(cluster))] = handling.clusters[..] else {
        return None;
    };
    let is_fallback = ["PassthroughCluster", ".quintet.invalid"]
        .iter()
        .any(|it| name.ends_with(it));
    (is_fallback && text(&cluster["type"]) == "ORIGINAL_DST").then(|| can_use_mtls(cluster))
}

fn names<'a>(handling: &Handling<'a>) -> Vec<&'a str> {
    handling.clusters.iter().map(|(name, _)| *name).collect()
}
