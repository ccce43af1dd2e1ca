//! A seeded sequence of faults and changes, several at once, against real API servers. The plan's own tests
//! run far more sequences against a simulation.

use std::{cell::Cell, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use e2e::{
    condition, ensure_eq, eventually,
    proxy::{Action, Proxy, Tap},
    scenarios::deployment_splitter::{MEMBERS, SPLIT, SYNC_TARGET, WEB},
    text,
};
use fastrand::Rng;
use parking_lot::Mutex;
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT};
use serde_json::{Value, json};

use crate::api::deployment_splitter::fleet::{
    Fleet, SETTINGS, deploy, placement, set_quota, template, while_running, with_settings,
};

/// How many members meet faults. The last member is spared, so that the replicas always have a
/// place.
const FAULTY_MEMBERS: usize = 2;
/// The reasons with which a split rightly stays not Ready.
const BLOCKED: [&str; 4] = ["Unauthorized", "Stranded", "NameTaken", "MemberUnreachable"];

#[derive(Clone, Copy, Debug)]
enum Step {
    Link(usize, Action),
    Flap(usize),
    Quota(usize, u32),
    Drain(usize, bool),
    Grant(usize, bool),
    /// The member's own Deployment takes the copy's name if that is free, or gives it up.
    Stranger(usize, bool),
    Restart,
    Scale(u32),
    Delete,
    Orphan,
}

impl Step {
    fn random(rng: &mut Rng) -> Self {
        let member = rng.usize(..FAULTY_MEMBERS);
        match rng.u8(..16) {
            0..3 => Self::Link(member, Action::Forward),
            3 | 4 => Self::Link(member, Action::Close),
            5 => Self::Link(member, Action::Refuse(401)),
            6 => Self::Flap(member),
            7 => Self::Quota(member, rng.u32(..5)),
            8 => Self::Drain(member, rng.bool()),
            9 => Self::Grant(member, rng.bool()),
            10 => Self::Stranger(member, rng.bool()),
            11 => Self::Restart,
            12 | 13 => Self::Scale(rng.u32(1..10)),
            14 => Self::Delete,
            _ => Self::Orphan,
        }
    }
}

struct Run {
    fleet: Fleet,
    tap: Tap,
    links: Arc<Mutex<[Action; 3]>>,
    replicas: u32,
    /// The UIDs of the members' own Deployments.
    strangers: [Option<Value>; 3],
    /// The members that had withdrawn the namespace when a split lost its record of them.
    forgotten: [bool; 3],
    withdrawn: [bool; 3],
}

pub async fn sequences_of_faults_break_no_invariant() -> Result<()> {
    let seed = super::seed()?;
    let rounds = if std::env::var_os("CHAOS").is_some() {
        60
    } else {
        6
    };
    let mut rng = Rng::with_seed(seed);
    let (mut run, _proxies) = Run::start().await?;
    let apis: Vec<_> = run
        .fleet
        .members
        .iter()
        .map(|member| member.api.clone())
        .collect();
    let floor = Cell::new(0);
    let mut history = Vec::new();
    let result = while_running(&floor, &apis, async {
        for _ in 0..rounds {
            if run.settle().await? {
                floor.set(run.replicas as usize);
            }
            history.push(
                (0..rng.u8(1..=3))
                    .map(|_| Step::random(&mut rng))
                    .collect::<Vec<_>>(),
            );
            for &step in history.last().into_iter().flatten() {
                run.take(step, &floor).await?;
            }
        }
        run.settle().await?;
        run.restore_and_delete(&floor).await
    });
    result
        .await
        .with_context(|| format!("with CHAOS_SEED={seed}, after {history:?}"))
}

impl Run {
    async fn start() -> Result<(Self, Vec<Proxy>)> {
        let mut fleet = Fleet::start(
            3,
            json!({"failoverAfter": "2s", "failbackAfter": "2s", "spillAfter": "2s"}),
        )
        .await?;
        let tap = Tap::default();
        let proxies = fleet.proxy_members(&tap).await?;
        let links = Arc::new(Mutex::new([Action::Forward; 3]));
        let actions = links.clone();
        tap.set_rule(move |call| {
            actions.lock()[MEMBERS
                .iter()
                .position(|name| *name == call.cluster)
                .unwrap_or(0)]
        });
        fleet.hub.put(CONFIG_MAP, SETTINGS, json!({})).await?;
        let run = Self {
            fleet,
            tap,
            links,
            replicas: 6,
            strangers: Default::default(),
            forgotten: [false; 3],
            withdrawn: [false; 3],
        };
        Ok((run, proxies))
    }

    async fn take(&mut self, step: Step, floor: &Cell<usize>) -> Result<()> {
        let hub = &self.fleet.hub.clone();
        match step {
            Step::Link(member, action) => self.set_link(member, action).await?,
            Step::Flap(member) => {
                for action in [Action::Close, Action::Forward].repeat(2) {
                    self.set_link(member, action).await?;
                }
            }
            Step::Quota(member, pods) => set_quota(&self.fleet.members[member].api, pods).await?,
            Step::Drain(member, drains) => {
                let spec = json!({"evictAfter": drains.then_some("2020-01-01T00:00:00Z")});
                hub.patch(SYNC_TARGET, MEMBERS[member], json!({"spec": spec}))
                    .await?;
            }
            Step::Grant(member, grants) => {
                self.withdrawn[member] = !grants;
                hub.annotate(
                    SYNC_TARGET,
                    MEMBERS[member],
                    "quintet.dev/namespaces",
                    grants.then_some("apps"),
                )
                .await?;
            }
            Step::Stranger(member, arrives) => self.set_stranger(member, arrives).await?,
            Step::Restart => self.fleet.restart().await?,
            Step::Scale(replicas) => {
                floor.set(floor.get().min(replicas as usize));
                self.replicas = replicas;
                self.create().await?;
            }
            Step::Delete | Step::Orphan if self.split().await?.is_none() => {}
            Step::Delete => {
                floor.set(0);
                hub.delete(SPLIT, WEB).await?;
            }
            Step::Orphan => {
                self.forgotten =
                    std::array::from_fn(|member| self.forgotten[member] || self.withdrawn[member]);
                // A deletion may end at any moment.
                if self
                    .fleet
                    .change(json!({"deletionPolicy": "Orphan"}))
                    .await
                    .is_ok()
                {
                    hub.kubectl("-n apps delete deploymentsplit/web --ignore-not-found")
                        .await?;
                }
                self.create().await?;
            }
        }
        Ok(())
    }

    async fn set_link(&self, member: usize, action: Action) -> Result<()> {
        self.links.lock()[member] = action;
        let reason = match action {
            Action::Forward => "Connected",
            Action::Close => "Unreachable",
            _ => "Unauthorized",
        };
        self.fleet
            .hub
            .until_reason(SYNC_TARGET, MEMBERS[member], reason)
            .await
            .map(drop)
    }

    async fn set_stranger(&mut self, member: usize, arrives: bool) -> Result<()> {
        let api = &self.fleet.members[member].api;
        if !arrives && self.strangers[member].take().is_some() {
            api.delete(DEPLOYMENT, WEB).await?;
        } else if arrives {
            let own: Value = serde_yaml::from_str(&template(0))?;
            if let Ok(made) = api
                .cluster
                .create::<Value>(DEPLOYMENT, &WEB.into(), &own)
                .await
            {
                self.strangers[member] = Some(made["metadata"]["uid"].clone());
            }
        }
        Ok(())
    }

    async fn split(&self) -> Result<Option<Value>> {
        Ok(self.fleet.hub.cluster.get(SPLIT, &WEB.into()).await?)
    }

    async fn create(&self) -> Result<()> {
        deploy(
            &self.fleet.hub,
            WEB,
            with_settings(),
            json!({"replicas": self.replicas}),
        )
        .await
    }

    /// Waits until the split is Ready, and truly so, or is rightly blocked. Says whether it is Ready.
    async fn settle(&self) -> Result<bool> {
        let is_ready = eventually("the split has settled", async || {
            let Some(split) = self.split().await? else {
                self.create().await?;
                bail!("it has only just been made");
            };
            let ready = condition(&split, "Ready");
            ensure_eq!(ready["observedGeneration"], split["metadata"]["generation"]);
            if BLOCKED.contains(&text(&ready["reason"])) {
                return Ok(false);
            }
            ensure!(
                ready["status"] == "True" && split["metadata"]["deletionTimestamp"].is_null(),
                "{}",
                split["status"]
            );
            self.check_ready(&split)
                .await
                .with_context(|| split["status"].to_string())
                .map(|()| true)
        })
        .await?;
        self.check_strangers().await?;
        Ok(is_ready)
    }

    /// The wanted replicas run, and any other copy is in a member that the status says it cannot read.
    async fn check_ready(&self, split: &Value) -> Result<()> {
        let mut running = 0;
        for (number, member) in self.fleet.members.iter().enumerate() {
            let copy = member
                .api
                .cluster
                .get::<Value>(DEPLOYMENT, &WEB.into())
                .await?;
            let Some(copy) = copy else {
                continue;
            };
            if self.strangers[number].is_some() {
                continue;
            }
            let placement = placement(split, member.name);
            let link = self.links.lock()[number];
            match (text(&placement["reason"]), link) {
                ("CleanupPending", Action::Close)
                | ("Unverified", Action::Close | Action::Refuse(_)) => {}
                _ if self.forgotten[number] && placement["replicas"].as_u64().unwrap_or(0) == 0 => {
                }
                (_, Action::Forward) => {
                    ensure_eq!(
                        copy["status"]["availableReplicas"],
                        copy["spec"]["replicas"]
                    );
                    running += copy["spec"]["replicas"].as_u64().unwrap_or_default();
                }
                _ => bail!("{} has a copy, and cannot be read", member.name),
            }
        }
        ensure_eq!(running, u64::from(self.replicas));
        Ok(())
    }

    async fn check_strangers(&self) -> Result<()> {
        for (member, uid) in self.fleet.members.iter().zip(&self.strangers) {
            if let Some(uid) = uid {
                let own = member.api.get(DEPLOYMENT, WEB).await?;
                ensure_eq!(
                    [&own["metadata"]["uid"], &own["spec"]["replicas"]],
                    [uid, &json!(0)]
                );
            }
        }
        Ok(())
    }

    /// Ends the faults and deletes the split. No copy may be left, and the members' own Deployments
    /// must be.
    async fn restore_and_delete(&mut self, floor: &Cell<usize>) -> Result<()> {
        for member in 0..FAULTY_MEMBERS {
            for step in [
                Step::Link(member, Action::Forward),
                Step::Grant(member, true),
            ] {
                self.take(step, floor).await?;
            }
        }
        self.forgotten = [false; 3];
        self.settle().await?;
        self.take(Step::Delete, floor).await?;
        self.fleet.hub.until_gone(SPLIT, WEB).await?;
        for member in &self.fleet.members {
            ensure_eq!(
                member
                    .api
                    .kubectl("-n apps get deployments,configmaps -l quintet.dev/managed-by -o name")
                    .await?,
                ""
            );
        }
        let mut deletions = self.tap.calls();
        deletions.retain(|call| call.method() == http::Method::DELETE);
        ensure!(!deletions.is_empty(), "the proxies have seen no deletion");
        for call in deletions {
            ensure!(
                call.json()["preconditions"]["uid"].is_string(),
                "{call} would delete whatever has that name"
            );
        }
        self.check_strangers().await
    }
}
