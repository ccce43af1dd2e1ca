//! The controller as a process, fed by a stand-in for Envoy. `istiod` holds the result against Istio itself.

mod commands;
mod learning;
mod lifecycle;
mod seeding;
mod workloads;

use anyhow::Result;
pub use commands::*;
use e2e::{
    Api, ControlPlane, Release, Replica, ensure_eq, envoy,
    scenarios::virtualservice::{self as scenario, CART, SIDECAR, TELEMETRY, expect_imports},
};
pub use learning::*;
pub use lifecycle::*;
use quintet::meta::{
    Kind,
    kinds::{CONFIG_MAP, POD, SERVICE},
};
pub use seeding::*;
use serde_json::{Value, json};
pub use workloads::*;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        core_job,
        every_form_of_call_is_learned_and_nothing_is_restricted_unasked,
        a_bad_stream_costs_only_itself,
        a_new_edge_rewrites_one_sidecar_and_a_lazy_route_none,
        silence_is_reported_and_only_heard_callers_forget,
        earlier_calls_come_from_a_prometheus_with_a_password_and_a_private_ca,
        tcp_services_are_held_until_the_pods_that_may_use_them_have_gone,
        routes_are_followed_through_finalizers_outages_and_late_crds.slow(),
        lazyxds_is_taken_over_and_a_restart_writes_nothing,
        disabling_and_release_remove_everything,
        calls_wait_for_a_leader_and_reach_every_caller_that_shares_the_pod,
        no_sidecar_is_written_before_what_a_first_call_needs,
        a_caller_that_loses_its_record_loses_its_sidecar,
        workloads_are_callers_and_a_cron_jobs_learning_outlives_its_pods,
        a_pod_that_calls_nothing_is_heard_by_its_probe,
        the_provider_of_an_earlier_release_can_be_replaced_without_a_loss.slow(),
        explain_and_graph_say_why,
        recommended_sidecars_replace_the_controllers_and_the_report_shows_it,
    ]
}

pub const RECORD: Kind = scenario::RECORD;
pub const PEER_AUTHENTICATION: Kind = Kind::new(
    "security.istio.io/v1",
    "PeerAuthentication",
    "peerauthentications",
);
pub const SERVICE_ENTRY: Kind =
    Kind::new("networking.istio.io/v1", "ServiceEntry", "serviceentries");
const FRONT: &str = "mesh/front";
const CHILD: &str = "mesh/lazyxds-front";

pub struct Rig {
    pub api: Api,
    pub release: Release,
    pub plane: ControlPlane,
}

impl Rig {
    pub async fn install(values: Value) -> Result<Self> {
        let plane = ControlPlane::with_crds_for("virtualservice").await?;
        scenario::configure_mesh(&plane.api, json!({})).await?;
        plane.api.namespace("mesh").await?;
        let release = Release::install(&plane, "virtualservice", values).await?;
        Ok(Self {
            api: plane.api.clone(),
            release,
            plane,
        })
    }

    /// With the caller `front` and its pod, and the Service `cart`.
    pub async fn with_caller(values: Value) -> Result<Self> {
        let rig = Self::install(values).await?;
        rig.api
            .apply(
                "mesh",
                include_str!("../../../../../examples/virtualservice.yaml"),
            )
            .await?;
        rig.pod("front", "127.0.0.1").await?;
        rig.service("mesh/cart", "http", 80).await?;
        Ok(rig)
    }

    /// The same, once `front` has been heard.
    pub async fn with_heard_caller(values: Value) -> Result<Self> {
        let rig = Self::with_caller(values).await?;
        rig.api.put(RECORD, FRONT, scenario::heard()).await?;
        Ok(rig)
    }

    /// Also returns the address of its log service.
    pub async fn start(&self) -> Result<(Replica, String)> {
        self.start_via(self.plane.address, &[]).await
    }

    async fn start_via(
        &self,
        server: std::net::SocketAddr,
        flags: &[&str],
    ) -> Result<(Replica, String)> {
        let replica = self
            .release
            .start(&self.plane, "controller", server, |command, ip| {
                command
                    .arg(format!("--access-log-address={ip}:29090"))
                    .args(flags);
            });
        let replica = replica.await?.ready().await?;
        let receiver = format!("{}:29090", replica.ip);
        Ok((replica, receiver))
    }

    /// Runs the chart's pre-delete hook.
    pub async fn run_release(&self) -> Result<()> {
        let release = self
            .release
            .start(&self.plane, "release", self.plane.address, |_, _| {})
            .await?;
        anyhow::ensure!(
            release.process.wait().await?.success(),
            "the release failed"
        );
        Ok(())
    }

    /// Runs `virtualservice` with these arguments, as the cluster's administrator.
    pub async fn command(&self, arguments: &str) -> Result<String> {
        e2e::run(
            self.api
                .command("virtualservice")
                .args(arguments.split(' ')),
            "",
        )
        .await
    }

    /// A pod of `front` that is not ready. The test's connections come from 127.0.0.1.
    async fn pod(&self, name: &str, ip: &str) -> Result<()> {
        let key = format!("mesh/{name}");
        let labels = json!({"app": "front", "security.istio.io/tlsMode": "istio"});
        self.api
            .put(
                POD,
                &key,
                json!({"metadata": {"labels": labels}, "spec": e2e::Node::pod_spec(&[])}),
            )
            .await?;
        self.api.patch_status(POD, &key, json!({"podIP": ip})).await
    }

    /// Makes a Service and its pod, and returns its address.
    async fn service(&self, key: &str, protocol: &str, port: u16) -> Result<String> {
        let spec = json!({"selector": {"app": quintet::meta::Key::from(key).name}, "ports": [{"name": protocol, "port": port}]});
        scenario::put_pod(&self.api, key).await?;
        self.api.put(SERVICE, key, json!({"spec": spec})).await?;
        Ok(e2e::text(&self.api.get(SERVICE, key).await?["spec"]["clusterIP"]).into())
    }

    /// Waits until `front` has learned exactly these.
    pub async fn until_learned(&self, expected: &[&str]) -> Result<Value> {
        let holds = |record: &Value| {
            record["spec"]["callees"]
                .as_object()
                .is_some_and(|it| it.keys().eq(expected))
        };
        self.api
            .until(RECORD, FRONT, &format!("has {expected:?}"), holds)
            .await
    }

    async fn until_reported(&self, words: &str) -> Result<Value> {
        self.api
            .until(RECORD, FRONT, &format!("says {words}"), |it| {
                it["status"].to_string().contains(words)
            })
            .await
    }
}

pub async fn core_job() -> Result<()> {
    let rig = Rig::install(scenario::values()).await?;
    let api = &rig.api;
    let (leader, _) = rig.start().await?;
    leader
        .until_metric("leader_election_master_status", "", |leading| leading == 1)
        .await?;
    let (standby, receiver) = rig.start().await?;
    rig.pod("front", "127.0.0.1").await?;
    for name in scenario::CALLEES {
        scenario::put_pod(api, &format!("mesh/{name}")).await?;
    }
    scenario::core_job(api, async |dialled, authority| {
        // Until the standby's cache shows the caller, its log means nothing.
        envoy::log_call(&receiver, "front.mesh", dialled, authority).await?;
        ensure_eq!(
            standby
                .metric("virtualservice_caller_callees", FRONT)
                .await?,
            1
        );
        Ok(())
    })
    .await?;
    let logging = json!([{"match": {"mode": "CLIENT"}, "providers": [{"name": "lazyxds"}]}]);
    ensure_eq!(
        api.get(TELEMETRY, CHILD).await?["spec"],
        json!({"selector": {"matchLabels": {"app": "front"}}, "accessLogging": logging})
    );

    // What was learned outlives the leader, and then every process.
    leader.process.terminate().await?;
    api.delete(SIDECAR, CHILD).await?;
    expect_imports(api, &[CART]).await?;
    standby.process.terminate().await?;
    api.delete(SIDECAR, CHILD).await?;
    let _replica = rig.start().await?;
    expect_imports(api, &[CART]).await?;

    api.namespace("bank").await?;
    api.put(
        PEER_AUTHENTICATION,
        "bank/plain",
        json!({"spec": {"mtls": {"mode": "DISABLE"}}}),
    )
    .await?;
    expect_imports(api, &[CART, "bank/*"]).await?;

    scenario::configure_mesh(
        api,
        json!({"outboundTrafficPolicy": {"mode": "REGISTRY_ONLY"}}),
    )
    .await?;
    rig.until_reported("REGISTRY_ONLY").await?;
    api.ensure_absent(SIDECAR, CHILD).await?;

    // A typo in the mesh configuration costs no Telemetry, as its removal would close connections.
    api.put(
        CONFIG_MAP,
        "istio-system/istio",
        json!({"data": {"mesh": "]"}}),
    )
    .await?;
    rig.until_reported("cannot be read").await?;
    api.get(TELEMETRY, CHILD).await?;

    // No garbage collector runs here, so this is the reconcile of a deleted key.
    api.delete(SERVICE, FRONT).await?;
    api.until_gone(RECORD, FRONT).await?;
    ensure_eq!(scenario::written(api).await?, "");

    // Its successor has learned nothing, and so is not restricted.
    scenario::configure_mesh(api, json!({})).await?;
    api.apply(
        "mesh",
        include_str!("../../../../../examples/virtualservice.yaml"),
    )
    .await?;
    rig.until_reported("no access log has come").await?;
    api.ensure_absent(SIDECAR, CHILD).await?;
    let explanation = rig.command("explain mesh/front").await?;
    anyhow::ensure!(
        explanation.contains("is not restricted: no access log has come"),
        "{explanation}"
    );
    Ok(())
}
