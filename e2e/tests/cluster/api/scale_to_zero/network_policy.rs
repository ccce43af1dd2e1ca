//! Workloads that a `NetworkPolicy` isolates. Client pods exist only in the API, with loopback addresses.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use e2e::{
    Node, condition, ensure_eq, eventually, loopback,
    scenarios::scale_to_zero::{ELASTI_SERVICE, RESOLVER_SLICE, WEB, Web},
    text,
};
use quintet::meta::kinds::{ENDPOINT_SLICE, NAMESPACE, NETWORK_POLICY, NODE, POD, SERVICE};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
};

use super::{Rig, idle};

const POLICY: &str = "shop/web";
const OUR_POLICIES: &str =
    "/apis/networking.k8s.io/v1/networkpolicies?labelSelector=quintet.dev/managed-by";

/// Admits `peer` to the port that the Service's `targetPort` names.
pub fn admitting(peer: &Value) -> Value {
    let rule = json!({"from": [peer], "ports": [{"port": 8080}]});
    json!({"spec": {"podSelector": {"matchLabels": {"app": "web"}}, "ingress": [rule]}})
}

impl Rig {
    async fn add_client(&self, key: &str, role: &str) -> Result<Ipv4Addr> {
        let address = loopback();
        self.api
            .put(
                POD,
                key,
                json!({"metadata": {"labels": {"role": role}}, "spec": Node::pod_spec(&[])}),
            )
            .await?;
        self.api
            .patch_status(
                POD,
                key,
                json!({"podIP": address, "podIPs": [{"ip": address}]}),
            )
            .await?;
        Ok(address)
    }

    /// Deploys a workload behind `policy`, whose `probeResponse` shows who is admitted without a wake-up.
    async fn isolate(&self, web: &Web, policy: Value) -> Result<()> {
        web.deploy(&self.api).await?;
        self.set_ready(web).await?;
        self.api.put(NETWORK_POLICY, POLICY, policy).await?;
        let mut spec = web.spec(&idle());
        spec["probeResponse"] =
            json!([{"path": {"value": "/healthz"}, "response": {"status": 200, "body": "fine"}}]);
        self.api
            .put(ELASTI_SERVICE, WEB, json!({"spec": spec}))
            .await
    }

    async fn entrance(&self, web: &Web) -> Result<SocketAddr> {
        Ok(format!(
            "{}:{}",
            self.resolver.ip,
            self.slice(web).await?["ports"][0]["port"]
        )
        .parse()?)
    }

    async fn until_refusing_to_sleep(&self, web: &Web, naming: &str) -> Result<()> {
        let explains = |object: &Value| {
            let ready = condition(object, "Ready");
            ready["reason"] == "UnsuitableNetworkPolicy" && text(&ready["message"]).contains(naming)
        };
        self.api
            .until(ELASTI_SERVICE, WEB, &format!("names {naming}"), explains)
            .await?;
        self.until_replicas(web, 1).await?;
        self.api.until_gone(ENDPOINT_SLICE, RESOLVER_SLICE).await
    }

    async fn until_own_policies(&self, count: usize) -> Result<()> {
        eventually(
            &format!("the controller has {count} policies"),
            async || {
                ensure_eq!(self.api.list(OUR_POLICIES).await?.len(), count);
                Ok(())
            },
        )
        .await
    }
}

/// The response, which is empty if the connection was closed without one.
async fn get_from(client: Ipv4Addr, resolver: SocketAddr, path: &str) -> Result<String> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((client, 0).into())?;
    let mut socket = socket.connect(resolver).await?;
    let mut response = String::new();
    let _ = socket
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .await;
    let _ = socket.read_to_string(&mut response).await;
    Ok(response)
}

async fn until_admitted(client: Ipv4Addr, resolver: SocketAddr, expected: bool) -> Result<()> {
    eventually(&format!("{client} is admitted: {expected}"), async || {
        ensure_eq!(
            get_from(client, resolver, "/healthz")
                .await?
                .ends_with("fine"),
            expected
        );
        Ok(())
    })
    .await
}

pub async fn the_resolver_follows_policies_pods_namespaces_and_nodes() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let api = rig.api.clone();
    let web = Web::new(WEB);
    api.namespace("office").await?;
    let friend = rig.add_client("office/friend", "friend").await?;
    let stranger = rig.add_client("office/stranger", "stranger").await?;
    let friends = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}, "podSelector": {"matchLabels": {"role": "friend"}}});
    rig.isolate(&web, admitting(&friends)).await?;
    let resolver = rig.entrance(&web).await?;
    ensure_eq!(api.list(OUR_POLICIES).await?.len(), 1);
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;

    until_admitted(friend, resolver, false).await?;
    api.patch(
        NAMESPACE,
        "office",
        json!({"metadata": {"labels": {"team": "a"}}}),
    )
    .await?;
    until_admitted(friend, resolver, true).await?;
    ensure_eq!(get_from(stranger, resolver, "/").await?, "");
    ensure!(
        rig.resolver
            .metric("quintet_connections_denied_total", r#"source="web""#)
            .await?
            >= 2
    );
    ensure_eq!(
        rig.controller
            .metric("elasti_operator_scale_counter", "")
            .await?,
        0
    );

    let node = loopback();
    until_admitted(node, resolver, false).await?;
    api.put(NODE, "node", json!({})).await?;
    api.patch_status(
        NODE,
        "node",
        json!({"addresses": [{"type": "InternalIP", "address": node}]}),
    )
    .await?;
    until_admitted(node, resolver, true).await?;

    rig.plane.stop();
    eventually("the outage is noticed", async || {
        ensure!(rig.resolver.process.log().contains("cannot watch pods"));
        Ok(())
    })
    .await?;
    ensure!(
        get_from(friend, resolver, "/healthz")
            .await?
            .ends_with("fine")
    );
    ensure_eq!(get_from(stranger, resolver, "/healthz").await?, "");
    rig.plane.restart().await?;

    api.patch_status(POD, "office/friend", json!({"phase": "Succeeded"}))
        .await?;
    until_admitted(friend, resolver, false).await?;
    api.delete(NETWORK_POLICY, POLICY).await?;
    until_admitted(stranger, resolver, true).await
}

pub async fn the_controllers_policy_never_outlives_the_users_or_the_elastiservice() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    rig.plane.run_controllers("garbagecollector")?;
    let api = &rig.api;
    let web = Web::new(WEB);
    let policy = admitting(&json!({"podSelector": {}}));
    rig.isolate(&web, policy.clone()).await?;
    rig.until_own_policies(1).await?;
    api.patch(
        NETWORK_POLICY,
        POLICY,
        json!({"spec": {"policyTypes": ["Egress"]}}),
    )
    .await?;
    rig.until_own_policies(0).await?;

    api.put(NETWORK_POLICY, "shop/second", policy).await?;
    rig.until_own_policies(1).await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    rig.until_own_policies(0).await?;

    web.manage(api, &idle()).await?;
    rig.until_own_policies(1).await?;
    rig.controller.process.kill()?;
    api.delete(NETWORK_POLICY, "shop/second").await?;
    rig.until_own_policies(0).await
}

pub async fn a_policy_that_cannot_be_evaluated_keeps_the_resolver_out() -> Result<()> {
    let plane = e2e::ControlPlane::start().await?;
    plane.api.namespace("shop").await?;
    let rig = Rig::start_on(plane, json!({"watchNamespaces": ["shop"]})).await?;
    let api = &rig.api;
    let web = Web::new(WEB);
    let friend = rig.add_client("shop/friend", "friend").await?;
    let stranger = rig.add_client("shop/stranger", "stranger").await?;
    let neighbours = admitting(&json!({"podSelector": {"matchLabels": {"role": "friend"}}}));
    rig.isolate(&web, neighbours.clone()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    let resolver = rig.entrance(&web).await?;
    until_admitted(friend, resolver, true).await?;
    until_admitted(stranger, resolver, false).await?;

    api.put(
        NETWORK_POLICY,
        POLICY,
        admitting(&json!({"namespaceSelector": {}})),
    )
    .await?;
    rig.until_refusing_to_sleep(&web, "watchNamespaces").await?;

    api.patch(SERVICE, WEB, json!({"spec": {"type": "NodePort"}}))
        .await?;
    api.put(NETWORK_POLICY, POLICY, neighbours).await?;
    rig.until_refusing_to_sleep(&web, "node ports").await?;

    let mut meshed = Node::pod_spec(&[]);
    meshed["containers"][0]["name"] = "istio-proxy".into();
    let labels = json!({"app.kubernetes.io/name": "scale-to-zero", "app.kubernetes.io/component": "resolver"});
    api.put(
        POD,
        "quintet/meshed",
        json!({"metadata": {"labels": labels}, "spec": meshed}),
    )
    .await?;
    rig.until_refusing_to_sleep(&web, "sidecar istio-proxy")
        .await?;

    let primary = json!({"app": "web", "role": "primary"});
    api.put(
        POD,
        "shop/web-0",
        json!({"metadata": {"labels": primary}, "spec": web.pod}),
    )
    .await?;
    api.put(
        NETWORK_POLICY,
        "shop/primary",
        json!({"spec": {"podSelector": {"matchLabels": primary}}}),
    )
    .await?;
    rig.until_refusing_to_sleep(&web, "NetworkPolicy primary")
        .await
}

pub async fn a_traffic_trigger_is_bypassed_while_a_policy_cannot_be_evaluated() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let mut web = Web::new(WEB);
    web.service["selector"].take();
    web.deploy(api).await?;
    rig.set_ready(&web).await?;
    let mut spec = web.spec(&json!({"type": "traffic"}));
    spec["cooldownPeriod"] = 3600.into();
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    rig.slice(&web).await?;

    let by_hash = json!({"spec": {"podSelector": {"matchLabels": {"pod-template-hash": "abc"}}}});
    api.put(NETWORK_POLICY, POLICY, by_hash).await?;
    rig.until_refusing_to_sleep(&web, "pod-template-hash")
        .await?;
    api.delete(NETWORK_POLICY, POLICY).await?;
    rig.slice(&web).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Awake")
        .await
        .map(drop)
}
