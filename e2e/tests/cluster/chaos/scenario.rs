//! What a controller brings to the harness.

use std::{net::Ipv4Addr, process::Command, sync::Arc};

use anyhow::Result;
use e2e::{
    Api, ControlPlane, Release,
    proxy::{Call, Tap},
};
use quintet::meta::{Key, Kind};
use serde_json::Value;

/// Where the scenarios' objects are.
pub const NAMESPACE: &str = "apps";
/// The object that the steps create, change and delete.
pub const SUBJECT: &str = "apps/web";
/// A text that is in every Secret, and must show nowhere else.
pub const MARKER: &str = "marker-7f3a9c1e-never-to-be-shown";

/// The objects, steps and checks with which one controller is tested under faults.
pub trait Scenario: Sized {
    const CHART: &str;
    /// The kind that users write.
    const KIND: Kind;
    /// Every other kind that the controller writes in its own cluster.
    const WRITES: &[Kind];
    /// The kind on which the controller reports about an object of [`Self::KIND`].
    const STATUS_ON: Kind = Self::KIND;
    /// A kind that the controller must write for each object, and that [`Self::objects`] lacks. If
    /// there is no such kind, [`Self::KIND`].
    const CHILD: Kind;
    /// The CRDs that the controller works with.
    const CRDS: &[Kind];
    /// The names of the steps. The first creates [`SUBJECT`], and the last leaves things as they
    /// were before.
    const STEPS: &[&str];
    /// Names of fields whose values are random.
    const RANDOM: &[&str] = &[];
    /// Names of fields that may be written while nothing changes.
    const HEARTBEATS: &[&str] = &[];

    /// Installs what the controller needs. Other clusters are to be reached through `tap`.
    async fn install(plane: &mut ControlPlane, tap: &Tap) -> Result<(Self, Release)>;

    /// Adds to the command line of the replica whose address is `ip`.
    fn adjust(&self, _command: &mut Command, _ip: Ipv4Addr) {}

    /// A good object of [`Self::KIND`], last after those that it needs.
    fn objects(name: &str) -> Vec<(Kind, Value)>;

    /// Fails until the controller has done its work on [`Self::objects`]. Like [`Self::check`], it
    /// is polled, and may play the programs that do not run here.
    async fn check_good(&self, key: &Key, replicas: &[Ipv4Addr]) -> Result<()>;

    /// Takes any step but the first.
    async fn act(&self, step: &str) -> Result<()>;

    /// Fails until the controller has followed [`Self::act`].
    async fn check(&self, step: &str, replicas: &[Ipv4Addr]) -> Result<()>;

    /// The last of [`Self::objects`] with every option set, to be driven to its extremes.
    fn all_options(name: &str) -> Value;

    /// A change to the last of [`Self::objects`] that only the controller refuses, and what it must then say.
    fn refused_extreme() -> (Value, &'static str);

    /// A change to the spec of a kind that leaves it undecodable, and what must then be said.
    fn garbage() -> (Kind, Value, &'static str);

    /// Applies `object`, and waits for the controller's report. Says whether the API server took it.
    async fn try_extreme(&self, api: &Api, key: &Key, object: Value) -> Result<bool> {
        if api.put(Self::KIND, &key.to_string(), object).await.is_err() {
            return Ok(false);
        }
        let is_reported = |object: &Value| {
            e2e::condition(object, "Ready")["observedGeneration"]
                == object["metadata"]["generation"]
        };
        api.until(Self::KIND, &key.to_string(), "is reported on", is_reported)
            .await
            .map(|_| true)
    }

    /// Puts [`MARKER`] where the controller must fail to read it, and waits until it has.
    async fn corrupt_secrets(&self) -> Result<()> {
        Ok(())
    }

    /// Plays the pods of an object's workload, if its deletion waits for them.
    async fn run_pods(&self, _key: &Key) {}

    /// Whether a call is for an object's children, and not to report on it.
    fn is_work(call: &Call) -> bool {
        call.is_write() && (call.resource() != Self::KIND.plural || Self::CHILD == Self::KIND)
    }

    /// Removes what a run leaves behind on purpose.
    async fn clean_up(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a step's loss depends on a race that the controller need not win.
    fn may_lose(_step: &str, _loss: &str) -> bool {
        false
    }

    /// Judges the order of a run's writes, of those that have landed.
    fn check_order(_writes: &[Arc<Call>]) -> Result<()> {
        Ok(())
    }

    /// Whether a replica may make this write without leading.
    fn needs_no_lease(_write: &Call) -> bool {
        false
    }

    /// Other clusters, with the kinds that the controller writes there.
    fn peers(&self) -> Vec<(&'static str, Api, &'static [Kind])> {
        Vec::new()
    }

    /// What the controller keeps outside any cluster.
    async fn outside(&self) -> Result<Value> {
        Ok(Value::Null)
    }

    /// Has the engine kill the controller after so many calls, or never.
    fn crash_after_engine_calls(&self, _calls: Option<u64>) -> Result<()> {
        Ok(())
    }
}

/// Applies [`Scenario::objects`], with `changes` merged into the last.
pub async fn create<S: Scenario>(api: &Api, key: &Key, changes: &Value) -> Result<()> {
    let mut objects = S::objects(&key.name);
    if let Some((_, last)) = objects.last_mut()
        && !changes.is_null()
    {
        json_patch::merge(last, changes);
    }
    for (kind, object) in objects {
        api.put(kind, &key.to_string(), object).await?;
    }
    Ok(())
}

/// Fails unless `Ready` gives `reason` for the current generation.
pub async fn ensure_reason(api: &Api, kind: Kind, key: &str, reason: &str) -> Result<Value> {
    let object = api.get(kind, key).await?;
    let ready = e2e::condition(&object, "Ready");
    let is_current = ready["observedGeneration"] == object["metadata"]["generation"];
    anyhow::ensure!(
        ready["reason"] == reason && is_current,
        "{key} has the status {}",
        object["status"]
    );
    Ok(object)
}
