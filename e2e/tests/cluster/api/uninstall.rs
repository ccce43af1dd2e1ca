//! A controller that is removed, or loses a namespace, without any hook. No kubelet runs here, so the tests send the
//! SIGTERM that would follow.

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Release, Replica, ensure_eq, eventually,
    scale_to_zero::{publish_resolvers, start_prometheus, start_resolver},
    scenarios::{
        Chart,
        deployment_splitter::{self, SPLIT},
        scale_to_zero::{ELASTI_SERVICE, Web},
        virtualservice::{self, SIDECAR, TELEMETRY},
    },
};
use quintet::meta::kinds::{DEPLOYMENT, NAMESPACE, ROLE, SERVICE};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::{scale_to_zero::idle, virtualservice::RECORD};
use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_restart_releases_nothing_and_a_deleted_namespace_everything.slow(),
        a_namespace_that_leaves_the_list_is_released_and_the_rest_at_the_uninstall.slow(),
        a_standby_releases_for_a_leader_that_died.slow(),
        a_standby_releases_during_a_change_of_leader,
        rights_can_be_revoked_and_release_frees_those_of_a_dead_controller.slow(),
        a_revoked_role_frees_the_resolvers_and_a_scale_to_zero_frees_the_rest.slow(),
    ]
}

const RIGHTS: &str = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";

/// A chart with its Deployments, in a cluster that collects garbage.
struct Installation {
    chart: Chart,
    release: Release,
    api: Api,
    plane: ControlPlane,
}

impl Installation {
    async fn new(chart: Chart, values: Value) -> Result<Self> {
        let mut plane = ControlPlane::start().await?;
        plane.run_controllers("garbagecollector")?;
        let api = plane.api.clone();
        chart.prepare(&api).await?;
        for namespace in ["a", "b"] {
            api.namespace(namespace).await?;
        }
        let release = Release::install(&plane, chart.name(), values).await?;
        release.apply_deployments(&plane).await?;
        Ok(Self {
            chart,
            release,
            api,
            plane,
        })
    }

    /// Starts a controller, and waits until it holds its rights.
    async fn run(&self) -> Result<Replica> {
        let controller = self.release.run(&self.plane).await?;
        eventually("it holds its rights", async || {
            let held = self.held().await?;
            ensure!(
                held.iter()
                    .any(|object| object.starts_with("RoleBinding quintet/")
                        && object.ends_with("-base")),
                "{held:?}"
            );
            Ok(())
        })
        .await?;
        Ok(controller)
    }

    async fn upgrade(&mut self, values: Value) -> Result<()> {
        let newer = Release::install(&self.plane, self.chart.name(), values).await?;
        newer.apply_deployments(&self.plane).await?;
        self.release.delete(&self.plane, Some(&newer)).await?;
        self.release = newer;
        Ok(())
    }

    /// The accounts, roles, bindings and Leases that have a finalizer.
    async fn held(&self) -> Result<Vec<String>> {
        let list: Value = serde_json::from_str(
            &self
                .api
                .kubectl(&format!("get {RIGHTS},leases -A -o json"))
                .await?,
        )?;
        let held = list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|object| object["metadata"]["finalizers"].is_array());
        let name = |object: &Value| {
            let [namespace, name] =
                ["namespace", "name"].map(|field| e2e::text(&object["metadata"][field]));
            format!("{} {namespace}/{name}", e2e::text(&object["kind"]))
        };
        Ok(held.map(name).collect())
    }

    async fn until_nothing_is_held(&self) -> Result<()> {
        eventually("no finalizer is left", async || {
            ensure_eq!(self.held().await?, [""; 0]);
            Ok(())
        })
        .await
    }

    async fn has_finalizer(&self, kind: quintet::meta::Kind, key: &str) -> Result<bool> {
        Ok(self.api.get(kind, key).await?["metadata"]["finalizers"].is_array())
    }
}

/// Before Kubernetes 1.33, everything in a namespace is deleted at once. No pod becomes ready here, so the release
/// also has to stop waiting before its token expires.
pub async fn a_restart_releases_nothing_and_a_deleted_namespace_everything() -> Result<()> {
    let (prometheus, _server) = start_prometheus()?;
    let values =
        json!({"prometheusAddress": prometheus, "pollingInterval": "300ms", "settleTime": "300ms"});
    let installed = Installation::new(Chart::ScaleToZero, values).await?;
    let api = &installed.api;
    let (first, _resolver) = tokio::try_join!(
        installed.run(),
        start_resolver(&installed.plane, &installed.release, "a")
    )?;
    publish_resolvers(api, &[("a", "192.0.2.1")]).await?;
    let mut webs = [Web::new("a/queried"), Web::new("a/measured")];
    webs[1].service["selector"] = json!({});
    for (web, trigger) in webs.iter().zip([idle(), json!({"type": "traffic"})]) {
        web.deploy(api).await?;
        web.manage(api, &trigger).await?;
        api.until_reason(ELASTI_SERVICE, &web.key.to_string(), "Asleep")
            .await?;
    }

    first.process.terminate().await?;
    ensure!(
        installed.has_finalizer(ELASTI_SERVICE, "a/queried").await?,
        "a restart released it"
    );
    ensure!(
        installed
            .held()
            .await?
            .contains(&"ServiceAccount quintet/scale-to-zero".into()),
        "a restart gave up the rights"
    );
    ensure_eq!(
        api.get(DEPLOYMENT, "a/queried").await?["spec"]["replicas"],
        0
    );

    let second = installed.run().await?;
    api.delete(NAMESPACE, "quintet").await?;
    api.kubectl(
        "-n quintet delete configmaps,leases,serviceaccounts,roles,rolebindings --all --wait=false",
    )
    .await?;
    // A resolver could no longer see the pods that its requests wait for.
    let held = installed.held().await?;
    for name in [
        "ServiceAccount quintet/scale-to-zero-resolver",
        "ClusterRole /quintet-scale-to-zero-resolver",
    ] {
        ensure!(held.contains(&name.into()), "{name} is not held: {held:?}");
    }
    second.process.terminate().await?;
    for web in &webs {
        let key = web.key.to_string();
        ensure!(
            !installed.has_finalizer(ELASTI_SERVICE, &key).await?,
            "{key} is not released"
        );
        ensure_eq!(api.get(DEPLOYMENT, &key).await?["spec"]["replicas"], 1);
        ensure_eq!(
            api.get(SERVICE, &key).await?["spec"]["selector"],
            json!({"app": web.key.name})
        );
    }
    ensure_eq!(
        api.kubectl("get services,endpointslices -A -o name -l quintet.dev/managed-by")
            .await?,
        ""
    );
    installed.until_nothing_is_held().await
}

pub async fn a_namespace_that_leaves_the_list_is_released_and_the_rest_at_the_uninstall()
-> Result<()> {
    let mut installed = Installation::new(Chart::VirtualService, virtualservice::values()).await?;
    let api = installed.api.clone();
    let old = installed.run().await?;
    for namespace in ["a", "b"] {
        api.apply(
            namespace,
            include_str!("../../../../examples/virtualservice.yaml"),
        )
        .await?;
        api.put(
            RECORD,
            &format!("{namespace}/front"),
            virtualservice::heard(),
        )
        .await?;
        api.until_exists(SIDECAR, &format!("{namespace}/lazyxds-front"))
            .await?;
    }
    let learned = api.get(RECORD, "a/front").await?["metadata"]["uid"].take();

    let mut values = virtualservice::values();
    values["watchNamespaces"] = json!(["a"]);
    installed.upgrade(values).await?;
    for (kind, key) in [
        (SIDECAR, "b/lazyxds-front"),
        (TELEMETRY, "b/lazyxds-front"),
        (RECORD, "b/front"),
    ] {
        api.until_gone(kind, key).await?;
    }
    old.process.terminate().await?;
    installed.until_nothing_is_held().await?;
    api.get(SIDECAR, "a/lazyxds-front").await?;
    ensure_eq!(
        api.get(RECORD, "a/front").await?["metadata"]["uid"],
        learned
    );

    let new = installed.run().await?;
    installed.release.delete(&installed.plane, None).await?;
    new.process.terminate().await?;
    ensure_eq!(virtualservice::written(&api).await?, "");
    installed.until_nothing_is_held().await
}

pub async fn a_standby_releases_for_a_leader_that_died() -> Result<()> {
    a_standby_releases_after(async |leader| leader.process.kill()).await
}

pub async fn a_standby_releases_during_a_change_of_leader() -> Result<()> {
    a_standby_releases_after(async |leader| leader.process.terminate().await.map(drop)).await
}

async fn a_standby_releases_after(end: impl AsyncFnOnce(&Replica) -> Result<()>) -> Result<()> {
    let values = json!({"splitRoots": true, "extraArgs": ["--lease-duration=11s"]});
    let installed = Installation::new(Chart::DeploymentSplitter, values).await?;
    let api = &installed.api;
    let leader = installed.run().await?;
    let standby = installed.run().await?;
    api.apply("a", deployment_splitter::EXAMPLE).await?;
    Web::new("a/root").deploy(api).await?;
    api.kubectl("-n a label deployment root quintet.dev/split=true")
        .await?;
    let managed = [(SPLIT, "a/web"), (DEPLOYMENT, "a/root")];
    for (kind, key) in managed {
        api.until(kind, key, "has the finalizer", |object| {
            object["metadata"]["finalizers"].is_array()
        })
        .await?;
    }

    // It gets no turn as the leader before the removal.
    standby.process.signal(Signal::STOP)?;
    end(&leader).await?;
    installed.release.delete(&installed.plane, None).await?;
    standby.process.signal(Signal::CONT)?;
    standby.process.terminate().await?;
    for (kind, key) in managed {
        ensure!(
            !installed.has_finalizer(kind, key).await?,
            "{key} is not released"
        );
    }
    installed.until_nothing_is_held().await
}

pub async fn rights_can_be_revoked_and_release_frees_those_of_a_dead_controller() -> Result<()> {
    let installed = Installation::new(
        Chart::DeploymentSplitter,
        json!({"watchNamespaces": ["a", "b"]}),
    )
    .await?;
    let api = &installed.api;
    let controller = installed.run().await?;
    api.kubectl("-n b delete role,rolebinding quintet-deployment-splitter-managed --timeout=2m")
        .await?;

    controller.process.kill()?;
    installed.release.delete(&installed.plane, None).await?;
    let reinstall = e2e::chart::helm(
        api.command("helm"),
        &["install", "deployment-splitter", "--take-ownership"],
        "deployment-splitter",
        &json!({}),
    )
    .await;
    let refusal = reinstall
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default();
    ensure!(
        refusal.contains("ServiceAccount deployment-splitter is being deleted"),
        "Helm said {refusal:?}"
    );

    e2e::run(
        api.command("deployment-splitter")
            .args(["release", "--namespace", "quintet"]),
        "",
    )
    .await?;
    installed.until_nothing_is_held().await
}

pub async fn a_revoked_role_frees_the_resolvers_and_a_scale_to_zero_frees_the_rest() -> Result<()> {
    let installed =
        Installation::new(Chart::ScaleToZero, json!({"watchNamespaces": ["a", "b"]})).await?;
    let api = &installed.api;
    let controller = installed.run().await?;
    let resolvers_role_is_held_in = async |namespace| -> Result<bool> {
        installed
            .has_finalizer(ROLE, &format!("{namespace}/quintet-scale-to-zero-resolver"))
            .await
    };
    ensure!(resolvers_role_is_held_in("b").await?);
    api.kubectl("-n b delete role quintet-scale-to-zero-managed --timeout=2m")
        .await?;
    ensure_eq!(
        [
            resolvers_role_is_held_in("a").await?,
            resolvers_role_is_held_in("b").await?
        ],
        [true, false]
    );

    api.kubectl("-n quintet scale deployment scale-to-zero --replicas=0")
        .await?;
    controller.process.terminate().await?;
    installed.until_nothing_is_held().await
}
