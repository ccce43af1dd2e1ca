//! The commands that read the cluster.

use anyhow::{Context, Result, ensure};
use e2e::{
    ensure_eq, envoy, eventually,
    scenarios::virtualservice::{
        self as scenario, CART, SIDECAR, VIRTUAL_SERVICE, expect_imports, written,
    },
};
use quintet::meta::kinds::{NAMESPACE, SERVICE};
use serde_json::{Value, json};

use super::{CHILD, FRONT, RECORD, Rig, SERVICE_ENTRY};

pub async fn explain_and_graph_say_why() -> Result<()> {
    let rig = Rig::with_heard_caller(scenario::values()).await?;
    let api = &rig.api;
    for name in ["reviews", "aa", "bb", "cc", "dd", "ee"] {
        rig.service(&format!("mesh/{name}"), "http", 80).await?;
    }
    api.put(
        VIRTUAL_SERVICE,
        "mesh/split",
        json!({"spec": {"hosts": ["reviews"]}}),
    )
    .await?;
    api.annotate(
        NAMESPACE,
        "mesh",
        "quintet.dev/dependencies",
        Some("data/*"),
    )
    .await?;
    let (_replica, receiver) = rig.start().await?;
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    expect_imports(api, &[CART, "*/reviews.mesh.svc.cluster.local", "data/*"]).await?;
    ensure_eq!(
        rig.command("explain mesh/front").await?,
        "\
mesh/front is restricted by Sidecar lazyxds-front.
It holds 3 of 10 hosts, which saves 70%. 2 are held even if never called.

IMPORT                                                     REASON
*/cart.mesh.svc.cluster.local                              called
*/reviews.mesh.svc.cluster.local                           routed by VirtualService mesh/split
*/virtualservice.quintet.svc.cluster.local                 receives the access log
data/*                                                     declared on Namespace mesh
quintet/http.mtls.virtualservice.quintet.quintet.invalid   carries first calls
quintet/ports.virtualservice.quintet.quintet.invalid       carries first calls
"
    );
    let graph: Value = serde_json::from_str(&rig.command("graph -o json").await?)?;
    let seen = api.get(RECORD, FRONT).await?["spec"]["callees"]["mesh/cart"]["seen"].take();
    ensure_eq!(
        graph,
        json!([{"caller": FRONT, "callee": "mesh/cart", "lastSeen": seen}])
    );
    ensure_eq!(rig.command("graph -n default -o json").await?, "[]\n");

    api.put(
        SIDECAR,
        "mesh/mine",
        json!({"spec": {"workloadSelector": {"labels": {"app": "front"}}}}),
    )
    .await?;
    api.until_gone(SIDECAR, CHILD).await?;
    for (arguments, words) in [
        ("graph -o dot", "\"mesh/front\" -> \"mesh/cart\""),
        (
            "graph -o mermaid",
            "n0[\"mesh/front\"] --> n1[\"mesh/cart\"]",
        ),
        (
            "graph",
            "CALLER       CALLEE      LAST SEEN\nmesh/front   mesh/cart   20",
        ),
        (
            "explain mesh/front",
            "is not restricted: Sidecar mesh/mine selects its pods.\nRestricted, it would hold 3",
        ),
        (
            "explain mesh/front --first-call=none",
            "would not be restricted: the controller has --first-call=none",
        ),
        (
            "explain mesh/cart",
            "neither it nor its Namespace has the annotation",
        ),
        ("explain default/kubernetes", "it selects no pods"),
    ] {
        let answer = rig.command(arguments).await?;
        ensure!(answer.contains(words), "{arguments}: {answer}");
    }
    let error = rig
        .command("explain mesh/none")
        .await
        .err()
        .context("it was explained")?;
    ensure!(
        error.to_string().contains("there is no Service mesh/none"),
        "{error}"
    );
    Ok(())
}

pub async fn recommended_sidecars_replace_the_controllers_and_the_report_shows_it() -> Result<()> {
    let rig = Rig::with_caller(json!({})).await?;
    let api = &rig.api;
    ensure!(
        rig.command("recommend").await.is_err(),
        "it printed an empty file"
    );
    rig.service("mesh/locked", "http", 80).await?;
    let own =
        json!({"workloadSelector": {"labels": {"app": "locked"}}, "egress": [{"hosts": ["./*"]}]});
    api.put(SIDECAR, "mesh/locked", json!({"spec": own}))
        .await?;
    api.annotate(NAMESPACE, "mesh", "lazy-xds", Some("observe"))
        .await?;
    api.annotate(SERVICE, FRONT, "lazy-xds", None).await?;
    let (replica, receiver) = rig.start().await?;
    rig.until_reported("observe").await?;
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    rig.until_learned(&["mesh/cart"]).await?;
    let until_report_is = async |expected: &str| {
        eventually("the report is as expected", async || {
            ensure_eq!(rig.command("report").await?, expected);
            Ok(())
        })
        .await
    };
    until_report_is("\
CALLER        HOLDS   WOULD HOLD   OF   NOT RESTRICTED BECAUSE
mesh/cart     5       1            5    lazy-xds is \"observe\"
mesh/front    5       2            5    lazy-xds is \"observe\"
mesh/locked   3       1            5    lazy-xds is \"observe\"; Sidecar mesh/locked selects its pods
total         13      4            15
Warning for mesh/locked: nothing is learned until Sidecar mesh/locked imports */virtualservice.quintet.svc.cluster.local.
").await?;

    let before = written(api).await?;
    let recommended = rig.command("recommend -n mesh").await?;
    ensure_eq!(written(api).await?, before);
    for comment in [
        "# mesh/cart: check this one: no access log",
        "# mesh/locked: no Sidecar: Sidecar mesh/locked",
    ] {
        ensure!(recommended.contains(comment), "{recommended}");
    }

    // It is the Sidecar that the controller would write, and takes the place of that one.
    api.annotate(SERVICE, FRONT, "lazy-xds", Some("true"))
        .await?;
    let managed = api.until_exists(SIDECAR, CHILD).await?;
    api.apply("mesh", &recommended).await?;
    ensure_eq!(
        api.get(SIDECAR, "mesh/recommended-front").await?["spec"],
        managed["spec"]
    );
    api.until_gone(SIDECAR, CHILD).await?;
    ensure_eq!(rig.command("recommend -n mesh").await?, recommended);

    // Learning goes on, and so do first calls.
    envoy::log_call(&receiver, "front.mesh", "", "locked").await?;
    rig.until_learned(&["mesh/cart", "mesh/locked"]).await?;
    let report: Value = serde_json::from_str(&rig.command("report -o json").await?)?;
    let why = ["Sidecar mesh/recommended-front selects its pods"];
    ensure_eq!(
        report[1],
        json!({"caller": FRONT, "holds": 2, "wouldHold": 3, "unrestricted": 5, "notRestrictedBecause": why, "warnings": []})
    );
    api.get(SERVICE_ENTRY, "quintet/virtualservice-ports")
        .await?;

    // A Service that needs an import is reported before anyone calls it.
    rig.service("mesh/undeclared", "web", 3000).await?;
    rig.until_reported("lacks */undeclared.mesh.svc.cluster.local (its port 3000")
        .await?;
    replica
        .until_metric("virtualservice_caller_stale", FRONT, |stale| stale == 1)
        .await?;
    let report = rig.command("report").await?;
    ensure!(
        report.contains("Warning for mesh/front: Sidecar mesh/recommended-front lacks"),
        "{report}"
    );
    api.apply("mesh", &rig.command("recommend").await?).await?;
    replica
        .until_metric("virtualservice_caller_stale", FRONT, |stale| stale == 0)
        .await
}
