//! A mesh of 200 Services with istiod and the controller. Every address in 10.0.0.0/8 is local.

use anyhow::Result;
use e2e::{
    Replica,
    scenarios::virtualservice::{VIRTUAL_SERVICE, configure_mesh},
    text,
};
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
pub const TEAMS: u8 = 20;

pub struct Mesh {
    pub controller: Replica,
    pub istiod: Istiod,
    pub tap: Tap,
    pub rig: Rig,
    pub is_strict: bool,
}

impl Mesh {
    /// It is STRICT if `values` ask for `mtls`.
    pub async fn start(values: Value) -> Result<Self> {
        shell(&format!("ip address add {}/32 dev lo", POD.ip)).await?;
        shell(&format!(
            "ip route add local 10.0.0.0/8 dev lo src {}",
            POD.ip
        ))
        .await?;
        let is_strict = values["firstCall"] == "mtls";
        let rig = Rig::install(values).await?;
        configure_mesh(&rig.api, json!({"accessLogFile": "/dev/stdout"})).await?;
        rig.api
            .delete(kinds::SERVICE, "istio-system/ingress")
            .await?;
        populate(&rig).await?;
        if is_strict {
            rig.api
                .put(
                    PEER_AUTHENTICATION,
                    "istio-system/default",
                    json!({"spec": {"mtls": {"mode": "STRICT"}}}),
                )
                .await?;
        }

        let istiod = Istiod::start(&rig.plane)?;
        let tap = Tap::start(TAP, LOGS).await?;
        let controller =
            rig.release
                .start(&rig.plane, "controller", rig.plane.address, |command, _| {
                    command.arg(format!("--access-log-address={LOGS}"));
                });
        Ok(Self {
            controller: controller.await?.ready().await?,
            istiod,
            tap,
            rig,
            is_strict,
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
async fn populate(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    for team in 0..TEAMS {
        api.namespace(&format!("team-{team}")).await?;
        for number in 0..10 {
            let (name, protocol, port) = match number {
                9 if team % 2 == 0 => ("db".into(), "tcp", 5432),
                8 => ("app-8".into(), "grpc", 9000),
                6 | 7 => (format!("app-{number}"), "http", 8080),
                _ => (format!("app-{number}"), "http", 80),
            };
            let key = format!("team-{team}/{name}");
            let ports = json!([{"name": protocol, "port": port}]);
            let mut spec = json!({"selector": {"app": name}, "ports": ports});
            if name == "db" && [2, 4].contains(&team) {
                spec["clusterIP"] = "None".into();
            }
            if (team, number) == (9, 9) {
                let alias =
                    json!({"spec": {"type": "ExternalName", "externalName": "example.com"}});
                api.put(kinds::SERVICE, "team-9/outside", alias).await?;
                continue;
            }
            let ip = format!("10.244.{team}.{}", number + 1);
            let labels = json!({"app": name, "security.istio.io/tlsMode": "istio"});
            api.put(kinds::SERVICE, &key, json!({"spec": spec})).await?;
            api.put(
                kinds::POD,
                &key,
                json!({"metadata": {"labels": labels}, "spec": e2e::Node::pod_spec(&[])}),
            )
            .await?;
            let status = json!({"podIP": ip, "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            api.patch_status(kinds::POD, &key, status).await?;
            let pod = json!({"kind": "Pod", "namespace": format!("team-{team}"), "name": name});
            api.put(kinds::ENDPOINT_SLICE, &key, slice(&key, &ip, &ports, &pod))
                .await?;
        }
    }
    let logs = "quintet/virtualservice";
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

/// The EndpointSlice of a Service that has one endpoint.
pub fn slice(service: &str, ip: &str, ports: &Value, target: &Value) -> Value {
    json!({
        "metadata": {"labels": {"kubernetes.io/service-name": Key::from(service).name}},
        "addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": [ip], "targetRef": target}],
    })
}
