//! The controller, a resolver and a Prometheus as processes. No pod runs at this level, so requests
//! are held but never answered; `scale_to_zero_on_node` covers the rest.

mod adoption;
mod bad_input;
mod lifecycle;
mod network_policy;
mod owners;
mod reach;
mod takeover;
mod targets;

pub use adoption::*;
use anyhow::Result;
pub use bad_input::*;
pub use e2e::scale_to_zero::{publish_resolvers, start_prometheus, start_resolver};
use e2e::{
    Api, ControlPlane, Daemon, Release, Replica, ensure_eq, fetch,
    proxy::{Proxy, Tap},
    scenarios::scale_to_zero::Web,
};
pub use lifecycle::*;
pub use network_policy::*;
pub use owners::*;
use quintet::meta::{Kind, kinds::ENDPOINT_SLICE};
pub use reach::*;
use serde_json::{Value, json};
pub use takeover::*;
pub use targets::*;
use tempfile::TempDir;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        core_job,
        annotations_keep_elasti_services_and_explain_what_they_leave_alone,
        a_schedule_alone_sleeps_a_group_wakes_together_and_the_savings_outlast_a_restart,
        a_reported_client_keeps_a_headless_service_awake_until_dns_can_lead_to_the_resolver,
        ports_are_stable_slices_follow_resolvers_and_ports_are_quarantined,
        release_works_after_the_controller_has_gone,
        every_kind_of_target_sleeps_and_keda_follows,
        a_fight_over_replicas_is_reported,
        keda_is_kept_from_scaling_a_woken_workload_to_zero,
        a_lagging_cache_does_not_finalize_an_object_again,
        pods_are_withheld_in_the_name_of_the_selectors_owner,
        an_upgrade_does_not_publish_a_pod_that_has_no_probe,
        a_contested_or_orphaned_selector_is_handed_back,
        a_raise_leaves_the_replicas_to_their_owner,
        a_workload_that_may_not_be_updated_still_sleeps,
        a_new_controller_knows_the_replicas_and_who_woke_them,
        a_sleep_ends_behind_an_ingress_that_cannot_reach_the_resolver,
        a_sleep_waits_for_the_frontends_to_be_listed_and_no_longer,
        traffic_that_is_not_measured_prevents_a_sleep,
        a_standby_removes_a_resolver_that_was_lost_with_the_leader,
        a_report_of_several_pages_still_wakes.slow(),
        the_resolver_follows_policies_pods_namespaces_and_nodes.slow(),
        the_controllers_policy_never_outlives_the_users_or_the_elastiservice,
        a_policy_that_cannot_be_evaluated_keeps_the_resolver_out,
        a_traffic_trigger_is_bypassed_while_a_policy_cannot_be_evaluated,
        a_shared_workload_sleeps_only_when_all_agree,
        bad_input_is_explained_and_causes_no_sleep.slow(),
        an_odd_prometheus_causes_no_sleep_and_gets_no_credential,
        under_kubeelastis_crd_its_objects_are_taken_over.slow(),
        a_confined_resolver_can_neither_scale_nor_reach_others,
    ]
}

pub const SCALED_OBJECT: Kind = Kind::new("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");
pub const PAUSED: &str = "autoscaling.keda.sh/paused";
pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

/// A trigger that is idle below 1.
pub fn query(text: &str) -> Value {
    json!({"type": "prometheus", "metadata": {"query": text, "threshold": 1}})
}

pub fn idle() -> Value {
    query("vector(0)")
}

pub struct Rig {
    pub controller: Replica,
    pub resolver: Replica,
    release: Release,
    plane: ControlPlane,
    pub api: Api,
    _prometheus: (Daemon, TempDir),
}

impl Rig {
    pub async fn start(values: Value) -> Result<Self> {
        Self::start_on(ControlPlane::with_crds_for("scale-to-zero").await?, values).await
    }

    async fn start_on(plane: ControlPlane, mut values: Value) -> Result<Self> {
        let (address, prometheus) = start_prometheus()?;
        if values["prometheusAddress"].is_null() {
            values["prometheusAddress"] = address.into();
        }
        (values["pollingInterval"], values["settleTime"]) = ("300ms".into(), "300ms".into());
        if values["resolver"]["holdTimeout"].is_null() {
            values["resolver"]["holdTimeout"] = "1s".into();
        }
        let release = Release::install(&plane, "scale-to-zero", values).await?;
        let (controller, resolver) = tokio::try_join!(
            start_controller(&plane, &release),
            start_resolver(&plane, &release, "a")
        )?;
        let rig = Self {
            controller,
            resolver,
            release,
            api: plane.api.clone(),
            plane,
            _prometheus: prometheus,
        };
        publish_resolvers(&rig.api, &[("a", "192.0.2.1")]).await?;
        Ok(rig)
    }

    /// Starts a controller, after the last has ended, whose calls pass `tap` for as long as the result is kept.
    async fn start_controller_behind(&mut self, tap: &Tap) -> Result<Proxy> {
        let proxy = Proxy::to(&self.plane, "own", tap).await?;
        self.controller = self
            .release
            .start(&self.plane, "controller", proxy.address, |_, _| {})
            .await?;
        Ok(proxy)
    }

    async fn until_replicas(&self, web: &Web, replicas: i32) -> Result<()> {
        let what = format!("has {replicas} replicas");
        self.api
            .until(web.kind, &web.key.to_string(), &what, |workload| {
                workload["spec"]["replicas"] == replicas
            })
            .await
            .map(drop)
    }

    pub async fn slice(&self, web: &Web) -> Result<Value> {
        self.api
            .until(
                ENDPOINT_SLICE,
                &format!("{}-quintet-resolver", web.key),
                "leads somewhere",
                |slice| slice["endpoints"][0].is_object(),
            )
            .await
    }

    /// One request, which is held until it times out.
    async fn send_held_request(&self, web: &Web) -> Result<()> {
        let url = format!(
            "http://{}:{}/",
            self.resolver.ip,
            self.slice(web).await?["ports"][0]["port"]
        );
        let started = std::time::Instant::now();
        ensure_eq!(
            fetch(&url).await?,
            (504, "no pod became ready in time".to_owned())
        );
        anyhow::ensure!(started.elapsed().as_secs() >= 1, "it was not held");
        Ok(())
    }

    /// What a workload's controller would report.
    async fn set_ready(&self, web: &Web) -> Result<()> {
        self.api
            .patch_status(
                web.kind,
                &web.key.to_string(),
                json!({"replicas": 1, "readyReplicas": 1}),
            )
            .await
    }

    async fn until_woken_once(&self, web: &Web) -> Result<()> {
        let labels = format!("service_name=\"{}\"", web.key.name);
        self.controller
            .until_metric("elasti_operator_scale_counter", &labels, |wakes| wakes > 0)
            .await
    }
}

async fn start_controller(plane: &ControlPlane, release: &Release) -> Result<Replica> {
    let controller = release.start(plane, "controller", plane.address, |command, _| {
        command.env("PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER", "Bearer default");
    });
    controller.await?.ready().await
}
