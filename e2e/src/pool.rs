//! API servers that tests use in turn, since a start costs more than most tests do.
//!
//! A test has its servers to itself. Before the next test gets one, every key that was added to the
//! server's etcd is deleted there. That needs no finalizer and no namespace controller to run. A
//! server that cannot be made as new in this way is stopped.

use std::{cell::RefCell, sync::Arc};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use quintet::meta::kinds::CONFIG_MAP;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::{
    Api, api_server::ApiServer, etcd::Revisions, eventually, fixtures, loopback, wait::POLL,
};

const CRD_KEYS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
/// The prefixes of keys that the API server writes and removes by itself.
const SERVERS_KEYS: [&str; 7] = [
    "/registry/apiregistration.k8s.io/",
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/flowschemas/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/prioritylevelconfigurations/",
    "/registry/servicecidrs/",
];
/// The prefixes of objects that admission may enforce for an unknown time after they have gone.
const ADMISSION_KEYS: [&str; 4] = [
    "/registry/limitranges/",
    "/registry/mutatingwebhookconfigurations/",
    "/registry/resourcequotas/",
    "/registry/validatingwebhookconfigurations/",
];
const POLICY_KEYS: [&str; 2] = [
    "/registry/validatingadmissionpolicies/",
    "/registry/validatingadmissionpolicybindings/",
];
/// The collections that authorization and admission read from the server's caches.
const CACHED_COLLECTIONS: [&str; 4] = [
    "/api/v1/namespaces",
    "/api/v1/serviceaccounts",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
];

/// The servers that no test holds. The first has been idle for longest.
static IDLE: Mutex<Vec<PooledServer>> = Mutex::new(Vec::new());

/// How many servers may be starting at once. With more, each would be ready later.
static STARTS: Semaphore = Semaphore::const_new(3);

thread_local! {
    /// The servers that this thread's test holds, or `None` outside [`with_pool`].
    static HELD: RefCell<Option<Vec<PooledServer>>> = const { RefCell::new(None) };
}

struct PooledServer {
    server: Arc<ApiServer>,
    /// The keys of the server when it was new.
    initial: Revisions,
    crds: InstalledCrds,
}

/// The CRDs that a server keeps from one test to the next.
#[derive(Default)]
struct InstalledCrds {
    chart: Option<&'static str>,
    manifests: Vec<Value>,
    /// Of the manifests, in bytes. The cost of an install grows with it.
    size: usize,
    keys: Revisions,
}

/// Runs `test` with servers from the pool, and gives them back if it passes. Every process and
/// task that `test` starts must have ended when it returns.
pub fn with_pool(test: impl FnOnce() -> Result<()>) -> Result<()> {
    HELD.set(Some(Vec::new()));
    let result = test();
    let mut held = HELD.take().unwrap_or_default();
    if result.is_ok() {
        held.retain(|pooled| pooled.server.is_running());
        IDLE.lock().extend(held);
    }
    result
}

/// Stops the idle servers. Nothing else does so when the program exits.
pub fn shut_down() {
    IDLE.lock().clear();
}

/// Returns a server that is as new but for the CRDs that `chart` works with, and those CRDs.
pub(crate) async fn acquire(chart: Option<&'static str>) -> Result<(Arc<ApiServer>, Vec<Value>)> {
    let mut pooled = loop {
        let Some(mut idle) = take_idle(chart) else {
            let Ok(_permit) = STARTS.try_acquire() else {
                // A server may come back before a start has ended.
                tokio::time::sleep(POLL).await;
                continue;
            };
            break PooledServer::start().await?;
        };
        if idle.reset(chart).await? {
            break idle;
        }
    };
    if let Some(chart) = chart
        && pooled.crds.chart.is_none()
    {
        pooled.install_crds(chart).await?;
    }
    let acquired = (pooled.server.clone(), pooled.crds.manifests.clone());
    HELD.with_borrow_mut(|held| {
        if let Some(held) = held {
            held.push(pooled);
        }
    });
    Ok(acquired)
}

/// Prefers a server that has the CRDs of `chart`, and then the one whose CRDs are cheapest to lose.
fn take_idle(chart: Option<&str>) -> Option<PooledServer> {
    let mut idle = IDLE.lock();
    let (best, _) = idle
        .iter()
        .enumerate()
        .min_by_key(|(_, pooled)| (pooled.crds.chart != chart, pooled.crds.size))?;
    Some(idle.remove(best))
}

impl PooledServer {
    async fn start() -> Result<Self> {
        let server = ApiServer::start(loopback(), "").await?;
        Ok(Self {
            initial: stored_keys(&server).await?,
            server: server.into(),
            crds: InstalledCrds::default(),
        })
    }

    async fn install_crds(&mut self, chart: &'static str) -> Result<()> {
        let manifests = fixtures::crds_for(chart).await?;
        let api = self.server.connect().await?;
        api.apply_objects("", &manifests).await?;
        let mut keys = stored_keys(&self.server).await?;
        keys.retain(|key, _| key.starts_with(CRD_KEYS));
        self.crds = InstalledCrds {
            chart: Some(chart),
            size: serde_json::to_vec(&manifests)?.len(),
            manifests,
            keys,
        };
        Ok(())
    }

    /// Deletes what the last test left, and the CRDs unless they are those of `chart` and are
    /// unchanged. Returns false if the server cannot be made as new.
    async fn reset(&mut self, chart: Option<&str>) -> Result<bool> {
        let stored = stored_keys(&self.server).await?;
        let is_unchanged = |keys: &Revisions| {
            keys.iter()
                .all(|(key, revision)| stored.get(key) == Some(revision))
        };
        let has_admission = stored.keys().any(|key| has_prefix(key, &ADMISSION_KEYS));
        if has_admission || !is_unchanged(&self.initial) {
            return Ok(false);
        }
        if self.crds.chart != chart || !is_unchanged(&self.crds.keys) {
            self.crds = InstalledCrds::default();
        }
        let added = self.added_keys(&stored);
        self.server.etcd.delete(&added).await?;

        let api = self.server.connect().await?;
        for crd in added.iter().filter_map(|key| key.strip_prefix(CRD_KEYS)) {
            until_not_served(&api, crd).await?;
        }
        if added.iter().any(|key| has_prefix(key, &POLICY_KEYS)) {
            until_policies_are_reloaded(&self.server, &api).await?;
        }
        // A list is not answered before its cache has caught up with etcd.
        for path in CACHED_COLLECTIONS {
            api.read(path).await?;
        }
        // A write that was in flight when the last test ended may have landed since.
        let stored = stored_keys(&self.server).await?;
        Ok(self.added_keys(&stored).is_empty())
    }

    fn added_keys<'a>(&self, stored: &'a Revisions) -> Vec<&'a String> {
        stored
            .keys()
            .filter(|key| !self.initial.contains_key(*key) && !self.crds.keys.contains_key(*key))
            .collect()
    }
}

fn has_prefix(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

/// The keys in etcd, less those that the API server manages.
async fn stored_keys(server: &ApiServer) -> Result<Revisions> {
    let mut keys = server.etcd.revisions().await?;
    keys.retain(|key, _| !has_prefix(key, &SERVERS_KEYS));
    Ok(keys)
}

async fn until_not_served(api: &Api, crd: &str) -> Result<()> {
    eventually(&format!("{crd} is no longer served"), async || {
        ensure!(!api.is_served(crd).await?, "discovery still lists the CRD");
        Ok(())
    })
    .await
}

/// Admission reloads all its policies together, once a second. So the deleted ones have gone when
/// a newer one is in force. The newer one refuses only a ConfigMap with a random name.
async fn until_policies_are_reloaded(server: &ApiServer, api: &Api) -> Result<()> {
    let name = format!("reload-{}", fastrand::u64(..));
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
        "resourceNames": [name], "operations": ["CREATE", "UPDATE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "reloaded"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let objects = [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ]
    .map(|(kind, spec)| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind,
            "metadata": {"name": name}, "spec": spec,
        })
    });
    api.apply_objects("", &objects).await?;
    eventually("admission has reloaded its policies", async || {
        let key = format!("default/{name}");
        let answer = api.put(CONFIG_MAP, &key, json!({})).await;
        let is_refused = answer.is_err_and(|error| format!("{error:#}").contains("reloaded"));
        ensure!(is_refused, "the new policy is not in force");
        Ok(())
    })
    .await?;
    let keys = stored_keys(server).await?;
    let added: Vec<&String> = keys.keys().filter(|key| key.ends_with(&name)).collect();
    server.etcd.delete(&added).await
}
