//! What these tests have in common.

use std::{cell::Cell, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ControlPlane, Member, Release, Replica, condition, ensure_eq, eventually,
    proxy::{Proxy, Tap},
    run,
    scenarios::deployment_splitter::{self as scenario, EXAMPLE, MEMBERS, SPLIT, WEB},
    text,
};
use futures::future::try_join_all;
use quintet::meta::{Kind, kinds::DEPLOYMENT};
use serde_json::{Value, json};
use tokio::process::Command;

pub const SETTINGS: &str = "apps/settings";
const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");

pub struct Fleet {
    pub controller: Replica,
    pub release: Release,
    pub plane: ControlPlane,
    pub hub: Api,
    pub members: Vec<Member>,
}

impl Fleet {
    /// With members that are joined by hand, for the namespace `apps`.
    pub async fn start(size: usize, values: Value) -> Result<Self> {
        let members = try_join_all(MEMBERS[..size].iter().map(|name| Member::local(name)));
        let fleet = Self::with(members, values).await?;
        try_join_all(
            fleet
                .members
                .iter()
                .map(|member| scenario::join(&fleet.hub, member)),
        )
        .await?;
        Ok(fleet)
    }

    /// With clusters that know nothing of the hub.
    pub async fn unjoined(size: usize, values: Value) -> Result<Self> {
        let start = async |name| Member::on(name, ControlPlane::start().await?);
        Self::with(
            try_join_all(MEMBERS[..size].iter().copied().map(start)),
            values,
        )
        .await
    }

    async fn with(
        members: impl Future<Output = Result<Vec<Member>>>,
        mut values: Value,
    ) -> Result<Self> {
        let plane = ControlPlane::with_crds_for("deployment-splitter");
        let (plane, members) = tokio::try_join!(plane, members)?;
        if values["extraArgs"].is_null() {
            values["extraArgs"] = json!(["--probe-period=500ms"]);
        }
        let release = Release::install(&plane, "deployment-splitter", values).await?;
        let controller = release.run(&plane).await?;
        let hub = plane.api.clone();
        hub.namespace("apps").await?;
        Ok(Self {
            controller,
            release,
            plane,
            hub,
            members,
        })
    }

    /// Runs `deployment-splitter` with `arguments`, as an administrator whose current context is the
    /// hub, and who has a context for each member under that member's name.
    pub async fn cli(&self, arguments: &str) -> Result<String> {
        let admin = |plane: &ControlPlane| plane.kubeconfig(plane.address, &plane.admin_token);
        let folder = tempfile::tempdir()?;
        let mut paths = vec![folder.path().join("hub")];
        std::fs::write(&paths[0], admin(&self.plane))?;
        for member in &self.members {
            let plane = member.plane.as_ref().context("not local")?;
            let path = folder.path().join(member.name);
            std::fs::write(
                &path,
                admin(plane).replace(r#""test""#, &format!("{:?}", member.name)),
            )?;
            paths.push(path);
        }
        let mut command = Command::new("deployment-splitter");
        command.env("KUBECONFIG", std::env::join_paths(paths)?);
        let output = run(command.args(arguments.split_whitespace()), "");
        tokio::time::timeout(Duration::from_mins(3), output)
            .await
            .context("it does not end")?
    }

    pub async fn join(&self, member: &str, flags: &str) -> Result<String> {
        self.cli(&format!("join {member} --member-context {member} {flags}"))
            .await
    }

    /// Waits until `/metrics` has this very line.
    pub async fn until_series(&self, line: &str) -> Result<()> {
        eventually(line, async || {
            let (_, metrics) = self.controller.admin("/metrics").await?;
            ensure!(metrics.lines().any(|found| found == line), "it is missing");
            Ok(())
        })
        .await
    }

    pub async fn restart(&mut self) -> Result<()> {
        self.controller.process.terminate().await?;
        self.controller = self.release.run(&self.plane).await?;
        Ok(())
    }

    /// Has the controller reach each member through what `interpose` starts, and at the address that it gives.
    pub async fn reroute<T>(
        &mut self,
        interpose: impl AsyncFn(&ControlPlane, &'static str) -> Result<(SocketAddr, T)>,
    ) -> Result<Vec<T>> {
        let mut routes = Vec::new();
        for member in &mut self.members {
            let plane = member.plane.as_ref().context("not local")?;
            let (address, route) = interpose(plane, member.name).await?;
            member.kubeconfig = member
                .kubeconfig
                .replace(&plane.address.to_string(), &address.to_string());
            scenario::join(&self.hub, member).await?;
            routes.push(route);
        }
        // Until a new connection is ready, the old one serves.
        self.restart().await?;
        Ok(routes)
    }

    pub async fn proxy_members(&mut self, tap: &Tap) -> Result<Vec<Proxy>> {
        self.reroute(async |plane, name| {
            Proxy::to(plane, name, tap)
                .await
                .map(|proxy| (proxy.address, proxy))
        })
        .await
    }

    /// Retries back off from 5 ms, so a SyncTarget's eleventh Event comes after more than five seconds.
    pub async fn until_failover_is_overdue(&self, reason: &str) -> Result<()> {
        eventually("it has lasted longer than a failover takes", async || {
            let events = self.hub.until_events("default", reason).await?;
            ensure!(
                events
                    .iter()
                    .all(|event| event["count"].as_u64() > Some(10)),
                "not yet"
            );
            Ok(())
        })
        .await
    }

    pub async fn change(&self, spec: Value) -> Result<()> {
        self.hub.patch(SPLIT, WEB, json!({"spec": spec})).await
    }

    /// Waits for the split to be Ready with `summary`, which the members must then agree with.
    pub async fn until_shares(&self, shares: [i32; 3]) -> Result<()> {
        let placed = MEMBERS.iter().zip(shares).filter(|(_, share)| *share > 0);
        self.until_summary(
            &placed
                .map(|(name, share)| format!("{name}={share}"))
                .collect::<Vec<_>>()
                .join(" "),
        )
        .await?;
        scenario::expect_shares(&self.hub, &self.members, shares).await
    }

    pub async fn until_summary(&self, summary: &str) -> Result<Value> {
        self.hub
            .until(SPLIT, WEB, &format!("is {summary}"), |split| {
                split["status"]["summary"] == summary
            })
            .await
    }

    /// Waits until the status describes the template as it is now.
    pub async fn until_template_is(&self, reason: &str) -> Result<Value> {
        let generation = self.hub.get(DEPLOYMENT, WEB).await?["metadata"]["generation"].take();
        self.hub
            .until(SPLIT, WEB, "has seen the template", |split| {
                split["status"]["templateGeneration"] == generation
            })
            .await?;
        self.hub.until_reason(SPLIT, WEB, reason).await
    }
}

/// What a command has said, which must have failed.
pub fn refusal(result: Result<String>) -> Result<String> {
    match result {
        Ok(output) => anyhow::bail!("it has succeeded: {output}"),
        Err(error) => Ok(error.to_string()),
    }
}

pub fn image(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}

pub async fn pod_names(member: &Member) -> Result<String> {
    member.api.kubectl("-n apps get pods --output name").await
}

/// The example's Deployment.
pub fn template(replicas: u32) -> String {
    EXAMPLE
        .split_once("---")
        .unwrap_or_default()
        .0
        .replace("replicas: 0", &format!("replicas: {replicas}"))
}

/// A template with `pod`'s fields, and its split.
pub async fn deploy(hub: &Api, key: &str, mut pod: Value, mut split: Value) -> Result<()> {
    let name = quintet::meta::Key::from(key).name;
    let mut container = pod["containers"][0].clone();
    container["name"] = "web".into();
    container["image"] = "localhost/web:1".into();
    pod["containers"] = json!([container]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec =
        json!({"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template});
    hub.put(DEPLOYMENT, key, json!({"spec": spec})).await?;
    split["templateRef"] = json!({"name": name});
    hub.put(SPLIT, key, json!({"spec": split})).await
}

/// A pod that mounts [`SETTINGS`].
pub fn with_settings() -> Value {
    json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]})
}

pub async fn set_quota(member: &Api, pods: u32) -> Result<()> {
    let hard = json!({"pods": pods.to_string()});
    member
        .put(QUOTA, "apps/pods", json!({"spec": {"hard": hard}}))
        .await?;
    member
        .until(QUOTA, "apps/pods", "is in force", |quota| {
            quota["status"]["hard"] == hard
        })
        .await
        .map(drop)
}

pub fn placement<'a>(split: &'a Value, target: &str) -> &'a Value {
    let mut placements = split["status"]["placements"]
        .as_array()
        .into_iter()
        .flatten();
    placements
        .find(|at| at["target"] == target)
        .unwrap_or(&Value::Null)
}

pub async fn until_message(hub: &Api, key: &str, words: &str) -> Result<Value> {
    let says_so = |split: &Value| text(&condition(split, "Ready")["message"]).contains(words);
    hub.until(SPLIT, key, &format!("says {words}"), says_so)
        .await
}

/// Goes by the members alone, whatever the split says.
pub async fn until_replicas(members: &[Member], replicas: [u64; 3]) -> Result<()> {
    eventually(&format!("the members run {replicas:?}"), async || {
        for (member, replicas) in members.iter().zip(replicas) {
            let copy = member
                .api
                .cluster
                .get::<Value>(DEPLOYMENT, &WEB.into())
                .await?
                .unwrap_or_default();
            let counts = [
                &copy["spec"]["replicas"],
                &copy["status"]["availableReplicas"],
            ];
            ensure_eq!(
                counts.map(|count| count.as_u64().unwrap_or_default()),
                [replicas; 2]
            );
        }
        Ok(())
    })
    .await
}

pub async fn never_below(
    wanted: usize,
    members: &[Member],
    change: impl Future<Output = Result<()>>,
) -> Result<()> {
    let apis: Vec<Api> = members.iter().map(|member| member.api.clone()).collect();
    while_running(&Cell::new(wanted), &apis, change).await
}

/// Samples the running pods of all members for as long as `change` takes, and fails if they are fewer than `floor`.
pub async fn while_running(
    floor: &Cell<usize>,
    members: &[Api],
    change: impl Future<Output = Result<()>>,
) -> Result<()> {
    let count = async || {
        let wanted = floor.get();
        let pods = try_join_all(
            members
                .iter()
                .map(|api| api.list("/api/v1/pods?fieldSelector=status.phase=Running")),
        );
        Ok::<_, anyhow::Error>((wanted, pods.await?))
    };
    let sample = async {
        let (mut wanted, mut before) = count().await?;
        loop {
            // Members cannot be read at one instant, so each counts with the better of two readings in a row.
            let (next, now) = count().await?;
            let running: Vec<usize> = before
                .iter()
                .zip(&now)
                .map(|(before, now)| before.len().max(now.len()))
                .collect();
            ensure!(
                running.iter().sum::<usize>() >= wanted.min(floor.get()),
                "only {running:?} pods ran"
            );
            wanted = next;
            before = now;
        }
    };
    tokio::select! {
        result = change => result,
        result = sample => result,
    }
}
