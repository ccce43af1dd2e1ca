//! A cluster that stands in the controller's way, and then stops doing so.

use anyhow::{Context, Result, ensure};
use e2e::{Api, ensure_eq, eventually};
use quintet::meta::{
    Key, Kind,
    kinds::{CONFIG_MAP, CRD, NAMESPACE, SERVICE_ACCOUNT},
};
use serde_json::{Value, json};

use super::{
    crds,
    env::TestEnv,
    is_exhaustive, rng,
    scenario::{self, Scenario},
};

const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Kind = Kind::new(
    ADMISSION,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
const BINDING: Kind = Kind::new(
    ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);

#[derive(Clone, Copy, Debug)]
enum Obstacle {
    FullQuota,
    DenyingPolicy,
    DeletedNamespace,
    RemovedCrd(Kind),
}

pub async fn obstacles_are_explained_and_outlasted<S: Scenario>() -> Result<()> {
    let env = TestEnv::<S>::new().await?;
    let mut obstacles = vec![Obstacle::DenyingPolicy, Obstacle::DeletedNamespace];
    obstacles.extend((S::CHILD != S::KIND).then_some(Obstacle::FullQuota));
    obstacles.extend(S::CRDS.iter().copied().map(Obstacle::RemovedCrd));
    if std::env::var_os("CHAOS").is_none() {
        obstacles = rng::<S>()?.choose_multiple(obstacles, 1);
    }
    for (number, obstacle) in obstacles.iter().enumerate() {
        let key = Key::new(format!("obstacle-{number}"), format!("app-{number}"));
        env.make_namespace(&key.namespace).await?;
        let met = match *obstacle {
            Obstacle::FullQuota => env.meet_a_quota(&key).await,
            Obstacle::DenyingPolicy => env.meet_a_policy(&key).await,
            Obstacle::DeletedNamespace => env.lose_the_namespace(&key).await,
            Obstacle::RemovedCrd(kind) => env.lose_a_crd(&key, kind).await,
        };
        met.with_context(|| format!("{obstacle:?}"))?;
        env.until_good(&key)
            .await
            .with_context(|| format!("after {obstacle:?}"))?;
    }
    if is_exhaustive() {
        eprintln!("{} outlasted {} obstacles", S::CHART, obstacles.len());
    }
    env.check_no_panic()?;
    env.recorder.check_statuses()
}

/// Waits until admission refuses a ServiceAccount in `namespace`, as each rule here makes it do.
async fn until_in_force(api: &Api, namespace: &str) -> Result<()> {
    eventually("the rule is in force", async || {
        let probe = json!({"metadata": {"generateName": "probe-"}});
        let made = api
            .cluster
            .create::<Value>(SERVICE_ACCOUNT, &Key::new(namespace, "probe"), &probe)
            .await;
        ensure!(made.is_err(), "it is not");
        Ok(())
    })
    .await
}

impl<S: Scenario> TestEnv<S> {
    /// The cluster in which [`Scenario::CHILD`] is written.
    fn child_cluster(&self) -> Api {
        self.scenario
            .peers()
            .into_iter()
            .next()
            .map_or_else(|| self.api.clone(), |(_, api, _)| api)
    }

    async fn make_namespace(&self, name: &str) -> Result<()> {
        for api in self
            .scenario
            .peers()
            .iter()
            .map(|(_, api, _)| api)
            .chain([&self.api])
        {
            api.namespace(name).await?;
        }
        Ok(())
    }

    async fn create_and_expect_report(&self, key: &Key, words: &str) -> Result<()> {
        scenario::create::<S>(&self.api, key, &Value::Null).await?;
        self.until_reported(key, words).await?;
        self.until_backed_off().await
    }

    async fn meet_a_quota(&self, key: &Key) -> Result<()> {
        let child_cluster = self.child_cluster();
        let quota = key.to_string();
        let hard =
            json!({format!("count/{}", S::CHILD.resource()): "0", "count/serviceaccounts": "0"});
        child_cluster
            .put(QUOTA, &quota, json!({"spec": {"hard": hard}}))
            .await?;
        child_cluster
            .patch_status(QUOTA, &quota, json!({"hard": hard, "used": hard}))
            .await?;
        until_in_force(&child_cluster, &key.namespace).await?;
        self.create_and_expect_report(key, "exceeded quota").await?;
        child_cluster.delete(QUOTA, &quota).await
    }

    async fn meet_a_policy(&self, key: &Key) -> Result<()> {
        let child_cluster = self.child_cluster();
        let name = &key.namespace;
        let resources = [S::CHILD.plural, SERVICE_ACCOUNT.plural];
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources});
        let allowed = format!(
            "request.namespace != '{name}' || (request.userInfo.username == 'admin' && request.kind.kind != 'ServiceAccount')"
        );
        let validation = json!({"expression": allowed, "message": "the platform team forbids it"});
        child_cluster.put(
            POLICY,
            name,
            json!({"spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}}),
        )
        .await?;
        child_cluster
            .put(
                BINDING,
                name,
                json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}),
            )
            .await?;
        until_in_force(&child_cluster, name).await?;
        self.create_and_expect_report(key, "the platform team forbids it")
            .await?;
        child_cluster.delete(BINDING, name).await
    }

    /// Deletes the namespace of the children. No Event can be created there, so the status has to
    /// report the problem.
    async fn lose_the_namespace(&self, key: &Key) -> Result<()> {
        let child_cluster = self.child_cluster();
        let name = &key.namespace;
        let blocker = key.sibling("blocker").to_string();
        scenario::create::<S>(&self.api, key, &Value::Null).await?;
        self.until_good(key).await?;
        let outside = self.scenario.outside().await?;
        child_cluster
            .put(
                CONFIG_MAP,
                &blocker,
                json!({"metadata": {"finalizers": ["example.com/slow"]}}),
            )
            .await?;
        child_cluster.delete(NAMESPACE, name).await?;
        until_in_force(&child_cluster, name).await?;
        if S::CHILD != S::KIND {
            child_cluster
                .kubectl(&format!(
                    "-n {name} delete {} -l quintet.dev/managed-by",
                    S::CHILD.resource()
                ))
                .await?;
            self.until_reported(key, "being terminated").await?;
            self.until_backed_off().await?;
        }
        // Only now are the hub's namespaces emptied.
        self.plane
            .write()
            .await
            .run_controllers("garbagecollector,namespace")?;
        child_cluster
            .patch(
                CONFIG_MAP,
                &blocker,
                json!({"metadata": {"finalizers": null}}),
            )
            .await?;
        self.until_gone(&child_cluster, NAMESPACE, name, key)
            .await?;
        ensure_eq!(self.scenario.outside().await?, outside);
        child_cluster.namespace(name).await?;
        scenario::create::<S>(&self.api, key, &Value::Null).await
    }

    async fn lose_a_crd(&self, key: &Key, kind: Kind) -> Result<()> {
        scenario::create::<S>(&self.api, key, &Value::Null).await?;
        self.until_good(key).await?;
        let outside = self.scenario.outside().await?;
        let manifest = crds::remove(&self.api, kind).await?;
        self.until_gone(&self.api, CRD, &kind.resource(), key)
            .await?;
        eventually("the CRD is named", async || {
            let said = self.leader()?.admin("/readyz").await?.1
                + &self.reported_problems(key).await.unwrap_or_default();
            ensure!(
                said.contains(&format!("the CRD {}", kind.resource())),
                "it says {said}"
            );
            Ok(())
        })
        .await?;
        self.until_backed_off().await?;
        ensure_eq!(self.scenario.outside().await?, outside);
        self.api.apply("", &manifest).await?;
        scenario::create::<S>(&self.api, key, &Value::Null).await
    }

    /// Waits until an object has gone, and meanwhile starts the pods that a release waits for.
    async fn until_gone(&self, api: &Api, kind: Kind, name: &str, subject: &Key) -> Result<()> {
        eventually(&format!("{name} is gone"), async || {
            self.scenario.run_pods(subject).await;
            api.ensure_absent(kind, name).await
        })
        .await
    }
}
