//! A cluster, a proxy in front of it, and the controller's processes.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    net::Ipv4Addr,
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Release, Replica, eventually,
    proxy::{Call, Proxy, Tap},
};
use quintet::meta::{Key, kinds};
use serde_json::Value;
use tokio::{
    sync::RwLock,
    time::{Instant, sleep},
};

use super::{
    recorder::{Recorder, Shapes},
    scenario::{self, NAMESPACE, Scenario},
    takeover::Standby,
};

/// The name of the controller's own cluster.
pub const HUB: &str = "hub";
pub const LEASE_DURATION: Duration = Duration::from_secs(6);
pub const RENEW_DEADLINE: Duration = Duration::from_secs(5);
pub const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// Reconciles and reads in a second. Polls come to a few dozen, and a loop that never waits to hundreds.
const IDLE_RATE: f64 = 60.0;

const BACKOFF_WINDOW: Duration = Duration::from_secs(2);

/// A cluster, a proxy in front of the cluster, and the controller's processes.
pub struct TestEnv<S> {
    /// The controller's processes. The leader is first.
    pub replicas: RefCell<Vec<Rc<Replica>>>,
    pub standby: RefCell<Option<Rc<Standby>>>,
    /// Since when the replica behind [`Self::proxy`] has had a successor.
    pub deposed: Cell<Option<Instant>>,
    /// When every replica was last replaced.
    pub restarted: Cell<Instant>,
    pub scenario: S,
    pub api: Api,
    pub tap: Tap,
    pub recorder: Recorder,
    pub proxy: Proxy,
    pub release: Release,
    pub plane: RwLock<ControlPlane>,
}

impl<S: Scenario> TestEnv<S> {
    /// Starts the controller, and waits until it has reconciled a bystander object that no step
    /// touches.
    pub async fn new() -> Result<Self> {
        let mut plane = ControlPlane::with_crds_for(S::CHART).await?;
        let tap = Tap::default();
        plane.api.namespace(NAMESPACE).await?;
        let (scenario, release) = S::install(&mut plane, &tap).await?;
        // Last, since it looks for new kinds only twice a minute.
        plane.run_controllers("garbagecollector")?;
        let api = plane.api.clone();
        let mut recorder = Recorder::default();
        recorder.watch::<S>(HUB, &api, &[&[S::KIND], S::WRITES].concat());
        for (name, api, kinds) in scenario.peers() {
            recorder.watch::<S>(name, &api, kinds);
        }
        let proxy = Proxy::to(&plane, HUB, &tap).await?;
        let env = Self {
            replicas: RefCell::default(),
            standby: RefCell::default(),
            deposed: Cell::default(),
            restarted: Instant::now().into(),
            scenario,
            api,
            tap,
            recorder,
            proxy,
            release,
            plane: plane.into(),
        };
        env.restart(&[]).await?;
        let bystander = Key::new(NAMESPACE, "bystander");
        scenario::create::<S>(&env.api, &bystander, &Value::Null).await?;
        env.until_good(&bystander).await?;
        Ok(env)
    }

    /// Starts one more replica, and does not wait for it.
    pub async fn start(&self, via: &Proxy, variables: &[(&str, &str)]) -> Result<Rc<Replica>> {
        let plane = self.plane.read().await;
        let replica = self
            .release
            .start(&plane, "controller", via.address, |command, ip| {
                command.arg(format!("--lease-duration={LEASE_DURATION:?}"));
                command.arg(format!("--lease-renew-deadline={RENEW_DEADLINE:?}"));
                command
                    .arg(format!("--lease-retry-period={RETRY_PERIOD:?}"))
                    .envs(variables.iter().copied());
                self.scenario.adjust(command, ip);
            });
        let replica = Rc::new(replica.await?);
        self.replicas.borrow_mut().push(replica.clone());
        Ok(replica)
    }

    /// Kills every replica, and starts one that need not wait for the Lease to expire.
    pub async fn restart(&self, variables: &[(&str, &str)]) -> Result<()> {
        self.kill()?;
        self.tap.clear_rule();
        self.restarted.set(Instant::now());
        let lease = Key::new("quintet", S::CHART);
        if self
            .api
            .cluster
            .get::<Value>(kinds::LEASE, &lease)
            .await?
            .is_some()
        {
            self.api.delete(kinds::LEASE, &lease.to_string()).await?;
        }
        self.start(&self.proxy, variables).await.map(drop)
    }

    pub fn kill(&self) -> Result<()> {
        self.replicas
            .take()
            .iter()
            .try_for_each(|replica| replica.process.kill())
    }

    pub fn leader(&self) -> Result<Rc<Replica>> {
        self.replicas
            .borrow()
            .first()
            .cloned()
            .ok_or_else(|| anyhow::anyhow!("no replica runs"))
    }

    pub async fn until_leading(&self) -> Result<()> {
        let leader = self.leader()?;
        leader.until_readyz(200, "ok").await?;
        leader
            .until_metric("leader_election_master_status", "", |leads| leads == 1)
            .await
    }

    pub fn addresses(&self) -> Vec<Ipv4Addr> {
        self.replicas
            .borrow()
            .iter()
            .map(|replica| replica.ip)
            .collect()
    }

    pub async fn until_good(&self, key: &Key) -> Result<()> {
        eventually(&format!("{key} is done"), async || {
            self.scenario.check_good(key, &self.addresses()).await
        })
        .await
    }

    pub async fn shapes(&self) -> Result<Shapes> {
        let mut shapes = self.recorder.shapes();
        shapes.insert("what is outside".into(), self.scenario.outside().await?);
        Ok(shapes)
    }

    /// Waits for a `window` in which nothing is written but heartbeats, and no loop is busy.
    pub async fn until_quiet(&self, window: Duration) -> Result<()> {
        eventually("the controller is quiet", async || {
            let leader = self.leader()?;
            let start = Instant::now();
            let reconciles = async || {
                leader
                    .metric("controller_runtime_reconcile_total", "")
                    .await
            };
            let before = reconciles().await?;
            // An absence can only be seen over time.
            sleep(window).await;
            let mut calls = self.tap.calls();
            calls.retain(|call| call.at >= start && call.resource() != "leases");
            if let Some(write) = calls
                .iter()
                .find(|call| call.method() != "GET" && !is_heartbeat::<S>(call))
            {
                anyhow::bail!("it wrote {write}: {:.400}", write.json().to_string());
            }
            let work = u32::try_from(reconciles().await? - before)? + u32::try_from(calls.len())?;
            ensure!(
                f64::from(work) < IDLE_RATE * start.elapsed().as_secs_f64(),
                "it made {work} reconciles and calls"
            );
            Ok(())
        })
        .await
    }

    /// What `kubectl describe` would show of the object's troubles.
    pub async fn reported_problems(&self, key: &Key) -> Result<String> {
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector=involvedObject.name={}",
            key.namespace, key.name
        );
        let events: String = self
            .api
            .list(&path)
            .await?
            .iter()
            .map(|event| event["message"].to_string())
            .collect();
        let reporter = self
            .api
            .cluster
            .get::<Value>(S::STATUS_ON, key)
            .await?
            .unwrap_or_default();
        Ok(events + &reporter["status"].to_string())
    }

    pub async fn until_reported(&self, key: &Key, words: &str) -> Result<()> {
        eventually(&format!("{key} says {words}"), async || {
            let said = self.reported_problems(key).await?;
            ensure!(said.contains(words), "it says {said}");
            Ok(())
        })
        .await
    }

    /// Waits for a window in which nothing fails more than a few times.
    pub async fn until_backed_off(&self) -> Result<()> {
        eventually("the controller has backed off", async || {
            let leader = self.leader()?;
            let start = Instant::now();
            // A reconcile can fail without a call.
            let retries = async || leader.metric("workqueue_retries_total", "").await;
            let before = retries().await?;
            sleep(BACKOFF_WINDOW).await;
            let count = retries().await? - before;
            ensure!(count <= 12, "it retried {count} reconciles");
            let mut failures = HashMap::<String, usize>::new();
            for call in self
                .tap
                .calls()
                .iter()
                .filter(|call| call.at >= start && !call.has_succeeded())
            {
                let count = failures.entry(call.to_string()).or_default();
                *count += 1;
                ensure!(*count <= 4, "it keeps repeating {call}");
            }
            Ok(())
        })
        .await
    }

    pub fn check_no_panic(&self) -> Result<()> {
        let log: String = self
            .replicas
            .borrow()
            .iter()
            .map(|replica| replica.process.log())
            .collect();
        log.lines()
            .find(|line| line.contains("panicked at"))
            .map_or(Ok(()), |line| Err(anyhow::anyhow!("{line}")))
    }
}

pub fn is_heartbeat<S: Scenario>(call: &Call) -> bool {
    fn has_only(patch: &Value, fields: &[&str]) -> bool {
        let is_allowed = |(name, inner): (&String, _)| {
            name == "resourceVersion" || fields.contains(&&**name) || has_only(inner, fields)
        };
        patch
            .as_object()
            .is_some_and(|members| members.iter().all(is_allowed))
    }
    has_only(&call.json(), S::HEARTBEATS)
}
