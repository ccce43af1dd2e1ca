//! For each controller: makes state with the release and its examples, upgrades while that state is
//! in use, and checks that all of it is still there and still works.

use anyhow::{Result, ensure};
use e2e::{
    Api, Member, Node, Traffic, ensure_eq, eventually,
    scenarios::{
        Chart, cstor_replica,
        deployment_splitter::{self, SPLIT},
        scale_to_zero::{self, ELASTI_SERVICE, Web},
        scylla_monitoring::{self, MAIN, MONITORING},
        virtualservice::{self, CART, RECORD, SIDECAR},
    },
    text,
};
use futures::future::try_join_all;
use quintet::meta::kinds;
use serde_json::{Value, json};

use super::{Upgrade, released::Released, workloads::Workloads};
use crate::{
    api::scylla_monitoring::SERVICE_MONITOR,
    node::users::{Callers, Provisioners, Users},
};

pub async fn survives(upgrade: &Upgrade<'_>, chart: Chart) -> Result<()> {
    match chart {
        Chart::ScaleToZero => services(upgrade).await,
        Chart::DeploymentSplitter => copies(upgrade).await,
        Chart::VirtualService => learned_calls(upgrade).await,
        Chart::ScyllaMonitoring => stack(upgrade).await,
        Chart::CstorReplica => volumes(upgrade).await,
    }
}

/// `web` sleeps throughout. `direct` is awake, `relayed` is awake behind the resolvers, and `bursty`
/// keeps falling asleep and waking.
async fn services(upgrade: &Upgrade<'_>) -> Result<()> {
    let Upgrade { node, released } = upgrade;
    let api = &node.api;
    let web = Web::new(scale_to_zero::WEB);
    let [direct, mut relayed, bursty] =
        ["shop/direct", "shop/relayed", "shop/bursty"].map(Web::new);
    relayed.service["selector"].take();
    try_join_all([&web, &direct, &relayed, &bursty].map(|service| service.deploy(api))).await?;
    scale_to_zero::deploy_prometheus(api, "shop").await?;
    node.run_pod("shop", "client", json!({}), &["standin"])
        .await?;
    let example = released.example("scale-to-zero")?;
    api.apply("shop", &scale_to_zero::quickened(&example))
        .await?;
    direct.manage(api, &trigger("vector(1)")).await?;
    bursty.manage(api, &trigger("vector(0)")).await?;
    let mut spec = relayed.spec(&json!({"type": "traffic"}));
    spec["cooldownPeriod"] = 600.into();
    api.put(ELASTI_SERVICE, "shop/relayed", json!({"spec": spec}))
        .await?;
    web.until_asleep(api).await?;
    bursty.until_asleep(api).await?;
    for key in ["shop/direct", "shop/relayed"] {
        api.until_reason(ELASTI_SERVICE, key, "Awake").await?;
    }

    let workloads = Workloads::note(api, "-n shop pods,deployments -l app!=bursty").await?;
    let ports = port_assignments(api).await?;
    let generation = async || {
        let deployment = api.get(kinds::DEPLOYMENT, scale_to_zero::WEB).await;
        deployment.map(|deployment| deployment["metadata"]["generation"].clone())
    };
    let asleep = generation().await?;
    let traffic = [
        Traffic::start(api, &direct.key, 1000)?,
        Traffic::start(api, &relayed.key, 1000)?,
        Traffic::start(api, &bursty.key, 20_000)?,
    ];
    upgrade.run(Chart::ScaleToZero, async |_| Ok(())).await?;

    // Only a controller that leads can put a workload to sleep again.
    api.kubectl("-n shop exec client -- standin fetch http://bursty/")
        .await?;
    bursty.until_asleep(api).await?;
    ensure_eq!(generation().await?, asleep);
    scale_to_zero::sleep_and_wake(api, 80).await?;
    try_join_all(traffic.map(Traffic::stop)).await?;
    ensure_eq!(port_assignments(api).await?, ports);
    workloads.ensure_none_restarted().await
}

fn trigger(query: &str) -> Value {
    let server = "http://prometheus.shop.svc.cluster.local:9090";
    json!({"type": "prometheus", "metadata": {"serverAddress": server, "query": query, "threshold": "0.5"}})
}

/// The name and identity of each ConfigMap that gives a Service's port a port on the resolvers.
async fn port_assignments(api: &Api) -> Result<Vec<Value>> {
    let mut all = api.list("/api/v1/namespaces/quintet/configmaps").await?;
    all.retain(|map| text(&map["metadata"]["name"]).starts_with("scale-to-zero-port-"));
    ensure!(!all.is_empty(), "no port is assigned");
    let identity = |map: &Value| json!([map["metadata"]["name"], map["metadata"]["uid"]]);
    Ok(all.iter().map(identity).collect())
}

/// The members keep the release's RBAC. The split only grows, so no pod has a reason to go.
async fn copies(upgrade: &Upgrade<'_>) -> Result<()> {
    let Upgrade { node, released } = upgrade;
    let hub = &node.api;
    hub.namespace("members").await?;
    let members = deployment_splitter::MEMBERS.map(|name| Member::in_pod(node, "members", name));
    let members = try_join_all(members).await?;
    for member in &members {
        let rbac = released.example("deployment-splitter-member")?;
        member.api.apply("", &rbac).await?;
        deployment_splitter::join(hub, member).await?;
    }
    hub.namespace("apps").await?;
    hub.apply("apps", &released.example("deployment-splitter")?)
        .await?;
    deployment_splitter::expect_shares(hub, &members, [5, 3, 3]).await?;

    let in_members = members
        .iter()
        .map(|member| Workloads::note(&member.api, "-n apps pods,deployments"));
    let in_members = try_join_all(in_members).await?;
    let scale = async |quarter: u32| {
        let patch = json!({"spec": {"replicas": 4 * quarter}});
        hub.patch(SPLIT, deployment_splitter::WEB, patch).await
    };
    let grow = async |round: u32| scale(3 + (round / 10).min(4)).await;
    upgrade.run(Chart::DeploymentSplitter, grow).await?;

    scale(8).await?;
    deployment_splitter::expect_shares(hub, &members, [16, 8, 8]).await?;
    try_join_all(in_members.iter().map(Workloads::ensure_none_restarted))
        .await
        .map(drop)
}

/// The log provider is changed as `CHANGELOG.md` says: the new one is added before the upgrade, and
/// the release's one is removed after it.
async fn learned_calls(upgrade: &Upgrade<'_>) -> Result<()> {
    let Upgrade { node, released } = upgrade;
    let api = &node.api;
    let old = virtualservice::provider_in(&released.example("virtualservice-mesh")?)?;
    let mut new = virtualservice::provider_in(virtualservice::MESH_EXAMPLE)?;
    new["name"] = "lazyxds-upgraded".into();
    let use_providers = async |providers: Value| {
        virtualservice::put_mesh(api, &json!({"extensionProviders": providers})).await
    };
    use_providers(json!([old])).await?;
    let [cart, reviews] = start_mesh(node).await?;
    api.apply("mesh", &released.example("virtualservice")?)
        .await?;
    let receiver = "virtualservice.quintet.svc.cluster.local:9090";
    let log = format!("-n mesh exec front -c released -- standin log-call {receiver} front.mesh");
    let until_imported = async |host: &str, log: &str| {
        eventually(&format!("{host} is imported"), async || {
            api.kubectl(log).await?;
            let sidecar = api.get(SIDECAR, "mesh/lazyxds-front").await?;
            ensure!(sidecar["spec"].to_string().contains(host), "{sidecar}");
            Ok(sidecar)
        })
        .await
    };
    let sidecar = until_imported(CART, &format!("{log} {cart} shop.example")).await?;
    let record = api.get(RECORD, "mesh/front").await?;
    ensure!(record["spec"]["callees"]["mesh/cart"].is_object());

    let workloads = Workloads::note(api, "-n mesh pods").await?;
    use_providers(json!([old, new])).await?;
    let change = async |round| Callers.change(node, round).await;
    let round = upgrade.run(Chart::VirtualService, change).await?;
    use_providers(json!([new])).await?;

    // The caller was restricted throughout, with what it had learned, and goes on learning.
    Callers.change(node, round + 1).await?;
    Callers.until_served(node, round + 1).await?;
    let kept = api.get(SIDECAR, "mesh/lazyxds-front").await?;
    ensure_eq!(kept["metadata"]["uid"], sidecar["metadata"]["uid"]);
    ensure!(!kept["spec"].to_string().contains("reviews"), "{kept}");
    ensure_eq!(
        api.get(RECORD, "mesh/front").await?["spec"]["callees"]["mesh/cart"],
        record["spec"]["callees"]["mesh/cart"]
    );
    let log = log.replace("-c released", "-c main");
    until_imported("reviews", &format!("{log} {reviews} shop.example")).await?;
    workloads.ensure_none_restarted().await
}

/// Starts `front` and its two callees, and returns the callees' addresses. `front` has a second
/// container, with the release's stand-in for Envoy.
async fn start_mesh(node: &Node) -> Result<[String; 2]> {
    let api = &node.api;
    api.namespace("mesh").await?;
    let mut spec = Node::pod_spec(&["standin"]);
    let image = Node::TESTBED.replace(":dev", &format!(":{}", Released::TAG));
    spec["containers"] = json!([spec["containers"][0], {"name": "released", "image": image}]);
    let front = json!({"metadata": {"labels": {"app": "front"}}, "spec": spec});
    node.start_pod("mesh/front", front).await?;
    let start = async |name: &str| -> Result<String> {
        let key = format!("mesh/{name}");
        node.run_pod("mesh", name, json!({"app": name}), &["standin"])
            .await?;
        api.put(kinds::SERVICE, &key, virtualservice::http_service(name))
            .await?;
        Ok(text(&api.get(kinds::SERVICE, &key).await?["spec"]["clusterIP"]).into())
    };
    Ok([start("cart").await?, start("reviews").await?])
}

/// The stack `main` is left alone, so any change to it comes from the upgrade. A second one is edited.
async fn stack(upgrade: &Upgrade<'_>) -> Result<()> {
    let Upgrade { node, released } = upgrade;
    let api = &node.api;
    let example = released.example("scylla-monitoring")?;
    api.namespace("db").await?;
    api.apply("db", &example).await?;
    api.apply("db", &example.replace("name: main", "name: edited"))
        .await?;
    scylla_monitoring::until_built(api, MAIN).await?;

    let before = scylla_monitoring::children(api, MAIN).await?;
    let query = format!(
        "-n db prometheuses,deployments -l {}=main",
        scylla_monitoring::NAME_LABEL
    );
    let workloads = Workloads::note(api, &query).await?;
    let edit = async |key: &str, components: Value| {
        api.patch(MONITORING, key, json!({"spec": {"components": components}}))
            .await
    };
    let change = async |round: u32| {
        let retention = format!("{}d", round + 1);
        edit("db/edited", json!({"prometheus": {"retention": retention}})).await
    };
    upgrade.run(Chart::ScyllaMonitoring, change).await?;

    // A child that returns shows that the new controller has worked on the stack.
    let monitor = "db/main-scylladb";
    api.delete(SERVICE_MONITOR, monitor).await?;
    api.until_exists(SERVICE_MONITOR, monitor).await?;
    for key in [MAIN, "db/edited"] {
        scylla_monitoring::until_built(api, key).await?;
    }
    let after = scylla_monitoring::children(api, MAIN).await?;
    for old in &before {
        let name = scylla_monitoring::name_of(old);
        let new = after
            .iter()
            .find(|new| scylla_monitoring::name_of(new) == name);
        let Some(new) = new else {
            anyhow::bail!("{name} is gone");
        };
        // The CAs, the certificates and Grafana's password.
        ensure!(
            old["kind"] != "Secret" || new["data"] == old["data"],
            "{name} has changed"
        );
    }
    let (grafana, prometheus) = scylla_monitoring::parties(api, &MAIN.into()).await?;
    scylla_monitoring::handshake(&grafana, &prometheus)?;
    workloads.ensure_none_restarted().await
}

/// A volume that had been destroyed would come back without quorum, and without its target.
async fn volumes(upgrade: &Upgrade<'_>) -> Result<()> {
    let Upgrade { node, released } = upgrade;
    let api = &node.api;
    let engine = async |line: &str| cstor_replica::in_pod(api, line).await;
    engine("zpool create cstor-pool").await?;
    api.namespace("openebs").await?;
    api.apply("openebs", &released.example("cstor-replica")?)
        .await?;
    cstor_replica::until_phase(api, "Offline").await?;
    engine("zfs set standin:status=Healthy cstor-pool/pvc-ours").await?;
    let replica = cstor_replica::until_phase(api, "Healthy").await?;
    let describe = "zfs list -Hp -o name,volsize,quorum,io.openebs:targetip,io.openebs:zvol_replica_id cstor-pool/pvc-ours";
    let volume = engine(describe).await?;

    let change = async |round| Provisioners.change(node, round).await;
    let round = upgrade.run(Chart::CstorReplica, change).await?;

    Provisioners.change(node, round + 1).await?;
    Provisioners.until_served(node, round + 1).await?;
    ensure_eq!(engine(describe).await?, volume);
    ensure_eq!(
        cstor_replica::until_phase(api, "Healthy").await?["spec"],
        replica["spec"]
    );
    api.kubectl("-n openebs delete cstorvolumereplicas --all --timeout=2m")
        .await?;
    ensure_eq!(
        engine("zfs list -H -r -o name cstor-pool").await?,
        "cstor-pool\n"
    );
    Ok(())
}
