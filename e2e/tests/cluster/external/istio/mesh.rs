//! A mesh of ten Services for each team, with istiod and the controller. Every address in 10.0.0.0/8 is local.

use anyhow::Result;
use e2e::{
    Api, Replica,
    scenarios::virtualservice::{VIRTUAL_SERVICE, configure_mesh, pod_labels},
    text,
};
use futures::{StreamExt, TryStreamExt, stream};
use quintet::meta::{Key, kinds};
use serde_json::{Value, json};

use super::{config::Pod, process::Istiod, tap::Tap};
use crate::api::virtualservice::{PEER_AUTHENTICATION, Rig};

pub const CALLER: &str = "team-0/app-0";
pub const POD: Pod = Pod {
    namespace: "team-0",
    name: "app-0",
    ip: "10.244.0.1",
};
pub const IDENTITY: &str = "spiffe://cluster.local/ns/team-0/sa/default";
pub const LOGS: &str = "10.245.0.1:9090";
/// Where sidecars send their logs, and a tap passes them on.
const TAP: &str = "10.245.0.2:9090";
const OWN_SERVICE: &str = "quintet/virtualservice";
pub const TEAMS: u8 = 20;

pub struct Mesh {
    pub controller: Replica,
    pub istiod: Istiod,
    /// On the controller's endpoint, which logs go to, and on its ClusterIP, which probes go to.
    pub taps: [Tap; 2],
    pub rig: Rig,
}

impl Mesh {
    /// Starts a mesh of `teams` namespaces. `mode` is that of its PeerAuthentication.
    pub async fn start(teams: u8, mode: &str, values: Value) -> Result<Self> {
        shell(&format!("ip address add {}/32 dev lo", POD.ip)).await?;
        shell(&format!(
            "ip route add local 10.0.0.0/8 dev lo src {}",
            POD.ip
        ))
        .await?;
        let rig = Rig::install(values).await?;
        configure_mesh(&rig.api, json!({"accessLogFile": "/dev/stdout"})).await?;
        populate(&rig.api, teams).await?;
        let policy = json!({"spec": {"mtls": {"mode": mode}}});
        rig.api
            .put(PEER_AUTHENTICATION, "istio-system/default", policy)
            .await?;

        let istiod = Istiod::start(&rig.plane)?;
        let own = rig.api.get(kinds::SERVICE, OWN_SERVICE).await?;
        let cluster_ip = format!("{}:9090", text(&own["spec"]["clusterIP"]));
        let taps = [
            Tap::start(TAP, LOGS).await?,
            Tap::start(&cluster_ip, LOGS).await?,
        ];
        let controller =
            rig.release
                .start(&rig.plane, "controller", rig.plane.address, |command, _| {
                    command.arg(format!("--access-log-address={LOGS}"));
                });
        Ok(Self {
            controller: controller.await?.ready().await?,
            istiod,
            taps,
            rig,
        })
    }

    pub async fn address(&self, service: &str) -> Result<String> {
        Ok(text(&self.rig.api.get(kinds::SERVICE, service).await?["spec"]["clusterIP"]).into())
    }
}

pub async fn shell(line: &str) -> Result<()> {
    e2e::run(tokio::process::Command::new("sh").args(["-c", line]), "")
        .await
        .map(drop)
}

/// Each team has ten Services: HTTP on two ports, gRPC, and in every other team a database. Two
/// databases are headless, two Services are routed to two others, and one is an alias.
async fn populate(api: &Api, teams: u8) -> Result<()> {
    let teams = stream::iter(0..teams).map(|team| add_team(api, team));
    teams.buffer_unordered(8).try_collect::<()>().await?;
    let logs = OWN_SERVICE;
    let ports = json!([{"name": "grpc-als", "port": 9090}]);
    api.put(
        kinds::ENDPOINT_SLICE,
        logs,
        slice(logs, TAP.trim_end_matches(":9090"), &ports, &Value::Null),
    )
    .await?;
    for key in ["team-7/app-3", "team-8/app-3"] {
        let http = json!([{"name": "v2", "route": [{"destination": {"host": "app-4"}}]}]);
        api.put(
            VIRTUAL_SERVICE,
            key,
            json!({"spec": {"hosts": ["app-3"], "http": http}}),
        )
        .await?;
    }
    Ok(())
}

async fn add_team(api: &Api, team: u8) -> Result<()> {
    api.namespace(&format!("team-{team}")).await?;
    for number in 0..10 {
        let (name, protocol, port) = match number {
            9 if team == 9 => {
                let alias =
                    json!({"spec": {"type": "ExternalName", "externalName": "example.com"}});
                return api.put(kinds::SERVICE, "team-9/outside", alias).await;
            }
            9 if team.is_multiple_of(2) => ("db".into(), "tcp", 5432),
            8 => ("app-8".into(), "grpc", 9000),
            6 | 7 => (format!("app-{number}"), "http", 8080),
            _ => (format!("app-{number}"), "http", 80),
        };
        let mut spec =
            json!({"selector": {"app": name}, "ports": [{"name": protocol, "port": port}]});
        if name == "db" && [2, 4].contains(&team) {
            spec["clusterIP"] = "None".into();
        }
        let ip = format!("10.244.{team}.{}", number + 1);
        add_service(
            api,
            &format!("team-{team}/{name}"),
            spec,
            pod_labels(&name),
            &ip,
        )
        .await?;
    }
    Ok(())
}

/// Makes a Service, with one pod of the same name that is ready at `ip`.
pub async fn add_service(api: &Api, key: &str, spec: Value, labels: Value, ip: &str) -> Result<()> {
    let Key { namespace, name } = key.into();
    let target = json!({"kind": "Pod", "namespace": namespace, "name": name});
    let endpoints = slice(key, ip, &spec["ports"], &target);
    let mut pod = json!({"spec": e2e::Node::pod_spec(&[])});
    pod["metadata"]["labels"] = labels;
    add_pod(api, key, pod, ip).await?;
    api.put(kinds::SERVICE, key, Value::from_iter([("spec", spec)]))
        .await?;
    api.put(kinds::ENDPOINT_SLICE, key, endpoints).await
}

/// Makes a pod that is ready at `ip`.
pub async fn add_pod(api: &Api, key: &str, pod: Value, ip: &str) -> Result<()> {
    api.put(kinds::POD, key, pod).await?;
    let status = json!({"podIP": ip, "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    api.patch_status(kinds::POD, key, status).await
}

/// The EndpointSlice of a Service that has one endpoint.
pub fn slice(service: &str, ip: &str, ports: &Value, target: &Value) -> Value {
    json!({
        "metadata": {"labels": {"kubernetes.io/service-name": Key::from(service).name}},
        "addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": [ip], "targetRef": target}],
    })
}
