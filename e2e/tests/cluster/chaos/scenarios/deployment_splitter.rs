use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ControlPlane, Member, Release, ensure_eq, eventually, loopback,
    proxy::{Proxy, Tap},
    scenarios::deployment_splitter::{SPLIT, SYNC_TARGET, join_wholly},
};
use quintet::meta::{
    Key, Kind,
    kinds::{CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE},
};
use serde_json::{Value, json};

use crate::chaos::scenario::{self, MARKER, SUBJECT, Scenario, ensure_reason};

pub struct DeploymentSplitter {
    hub: Api,
    pub members: [Member; 2],
    _proxies: Vec<Proxy>,
}

impl Scenario for DeploymentSplitter {
    const CHART: &str = "deployment-splitter";
    const KIND: Kind = SPLIT;
    const WRITES: &[Kind] = &[SYNC_TARGET, SECRET];
    const CHILD: Kind = DEPLOYMENT;
    const CRDS: &[Kind] = &[SPLIT];
    const STEPS: &[&str] = &[
        "create",
        "grow",
        "move",
        "replace the template",
        "delete",
        "create again",
        "remove",
    ];
    const HEARTBEATS: &[&str] = &["lastSyncerHeartbeatTime"];

    async fn install(plane: &mut ControlPlane, tap: &Tap) -> Result<(Self, Release)> {
        let members: [Member; 2] =
            tokio::try_join!(Member::local("east"), Member::local("west"))?.into();
        let values = json!({"copySecrets": true, "extraArgs": ["--probe-period=1s"]});
        let release = Release::install(plane, Self::CHART, values).await?;
        let hub = plane.api.clone();
        let mut proxies = Vec::new();
        for member in &members {
            let plane = member.plane.as_ref().context("not local")?;
            let proxy = Proxy::to(plane, member.name, tap).await?;
            let kubeconfig = member
                .kubeconfig
                .replace(&plane.address.to_string(), &proxy.address.to_string());
            join_wholly(&hub, member.name, &member.api, &kubeconfig).await?;
            proxies.push(proxy);
        }
        Ok((
            Self {
                hub,
                members,
                _proxies: proxies,
            },
            release,
        ))
    }

    fn objects(name: &str) -> Vec<(Kind, Value)> {
        let app = json!({"app": name});
        let source = json!({"name": name});
        let container = json!({"name": "web", "image": "localhost/web:1", "envFrom": [{"configMapRef": source}, {"secretRef": source}]});
        let template = json!({"metadata": {"labels": app}, "spec": {"containers": [container]}});
        let targets = json!([{"name": "east", "weight": 2}, {"name": "west"}]);
        vec![
            (CONFIG_MAP, json!({"data": {"colour": "red"}})),
            (SECRET, json!({"stringData": {"password": MARKER}})),
            (
                SERVICE,
                json!({"spec": {"clusterIP": "None", "selector": app, "ports": [{"port": 80}]}}),
            ),
            (
                DEPLOYMENT,
                json!({"spec": {"replicas": 0, "selector": {"matchLabels": app}, "template": template}}),
            ),
            (
                SPLIT,
                json!({"spec": {"templateRef": source, "replicas": 3, "targets": targets, "copySecrets": true}}),
            ),
        ]
    }

    async fn check_good(&self, key: &Key, _: &[Ipv4Addr]) -> Result<()> {
        self.ensure_shares(&key.to_string(), [2, 1]).await
    }

    async fn act(&self, step: &str) -> Result<()> {
        let hub = &self.hub;
        let targets = |east, west| json!([{"name": "east", "weight": east}, {"name": "west", "weight": west}]);
        match step {
            "grow" => {
                hub.patch(CONFIG_MAP, SUBJECT, json!({"data": {"colour": "blue"}}))
                    .await?;
                hub.patch(SPLIT, SUBJECT, json!({"spec": {"replicas": 6}}))
                    .await
            }
            "move" => {
                hub.patch(
                    SPLIT,
                    SUBJECT,
                    json!({"spec": {"targets": [{"name": "west"}]}}),
                )
                .await
            }
            "replace the template" => {
                hub.delete(DEPLOYMENT, SUBJECT).await?;
                let spec = json!({"spec": {"replicas": 6, "targets": targets(1, 5)}});
                scenario::create::<Self>(hub, &SUBJECT.into(), &spec).await
            }
            "delete" => hub.delete(SPLIT, SUBJECT).await,
            "create again" => {
                scenario::create::<Self>(
                    hub,
                    &SUBJECT.into(),
                    &json!({"spec": {"targets": targets(1, 2)}}),
                )
                .await
            }
            _ => {
                for kind in [SPLIT, DEPLOYMENT, CONFIG_MAP, SECRET, SERVICE] {
                    hub.delete(kind, SUBJECT).await?;
                }
                Ok(())
            }
        }
    }

    async fn check(&self, step: &str, _: &[Ipv4Addr]) -> Result<()> {
        match step {
            "grow" => self.ensure_shares(SUBJECT, [4, 2]).await,
            "move" => self.ensure_shares(SUBJECT, [0, 6]).await,
            "replace the template" => self.ensure_shares(SUBJECT, [1, 5]).await,
            "create again" => self.ensure_shares(SUBJECT, [1, 2]).await,
            _ => self.hub.ensure_absent(SPLIT, SUBJECT).await,
        }
    }

    fn all_options(name: &str) -> Value {
        let selector = json!({"matchLabels": {"tier": "edge"}, "matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]});
        let targets = json!([{"name": "east", "weight": 2, "min": 1, "max": 9}, {"name": "west"}, {"selector": selector}]);
        json!({"spec": {"templateRef": {"name": name}, "replicas": 3, "targets": targets, "deletionPolicy": "Delete"}})
    }

    fn refused_extreme() -> (Value, &'static str) {
        (
            json!({"spec": {"templateRef": {"name": "b".repeat(253)}}}),
            "bbb does not exist",
        )
    }

    fn garbage() -> (Kind, Value, &'static str) {
        (
            SPLIT,
            json!({"targets": "everywhere"}),
            "targets: invalid type",
        )
    }

    async fn corrupt_secrets(&self) -> Result<()> {
        let good: Value = serde_json::from_str(&self.members[0].kubeconfig)?;
        let with = |path: &str, value: String| {
            let (parent, field) = path.rsplit_once('/').unwrap_or_default();
            let mut kubeconfig = good.clone();
            kubeconfig
                .pointer_mut(parent)
                .into_iter()
                .for_each(|parent| parent[field] = value.as_str().into());
            kubeconfig.to_string()
        };
        let spoiled = [
            format!("users: [{MARKER}"),
            with("/current-context", MARKER.into()),
            with("/contexts/0/context/cluster", MARKER.into()),
            with("/users/0/user/token", MARKER.into()),
            with("/users/0/user/token", format!("{MARKER}\n!")),
            with("/users/0/user/client-key-data", MARKER.into()),
            with(
                "/clusters/0/cluster/certificate-authority-data",
                MARKER.into(),
            ),
            with(
                "/clusters/0/cluster/server",
                format!("https://user:{MARKER}@{}:1", loopback()),
            ),
            with(
                "/clusters/0/cluster/proxy-url",
                format!("ftp://user:{MARKER}@{}:1", loopback()),
            ),
            with(
                "/clusters/0/cluster/proxy-url",
                format!("http://user:{MARKER}@{}:1", loopback()),
            ),
        ];
        for (number, kubeconfig) in spoiled.into_iter().enumerate() {
            let name = format!("spoiled-{number}");
            self.hub
                .put(
                    SECRET,
                    &format!("quintet/{name}-kubeconfig"),
                    json!({"stringData": {"value": kubeconfig}}),
                )
                .await?;
            self.hub
                .put(SYNC_TARGET, &name, json!({"spec": {}}))
                .await?;
            self.hub
                .until(SYNC_TARGET, &name, "is reported on", |target| {
                    target["status"]["conditions"].is_array()
                })
                .await?;
        }

        // A member refuses a Secret's new value.
        self.members[0]
            .api
            .patch(SECRET, "apps/bystander", json!({"immutable": true}))
            .await?;
        self.hub
            .patch(
                SECRET,
                "apps/bystander",
                json!({"stringData": {"password": format!("new-{MARKER}")}}),
            )
            .await?;
        self.hub
            .until_reason(SPLIT, "apps/bystander", "Rejected")
            .await
            .map(drop)
    }

    async fn clean_up(&self) -> Result<()> {
        eventually("the pods have gone", async || {
            for member in &self.members {
                ensure!(
                    member
                        .api
                        .list("/api/v1/pods?labelSelector=app=web")
                        .await?
                        .is_empty(),
                    "some are left"
                );
            }
            Ok(())
        })
        .await
    }

    fn peers(&self) -> Vec<(&'static str, Api, &'static [Kind])> {
        self.members
            .iter()
            .map(|member| {
                (
                    member.name,
                    member.api.clone(),
                    &[DEPLOYMENT, CONFIG_MAP, SECRET, SERVICE][..],
                )
            })
            .collect()
    }
}

impl DeploymentSplitter {
    async fn ensure_shares(&self, key: &str, shares: [u64; 2]) -> Result<()> {
        ensure_reason(&self.hub, SPLIT, key, "Available").await?;
        for (member, share) in self.members.iter().zip(shares) {
            let copy = member
                .api
                .cluster
                .get::<Value>(DEPLOYMENT, &key.into())
                .await?
                .unwrap_or_default();
            let counts = [
                &copy["spec"]["replicas"],
                &copy["status"]["availableReplicas"],
            ];
            ensure_eq!(
                counts.map(|count| count.as_u64().unwrap_or_default()),
                [share; 2]
            );
        }
        Ok(())
    }
}
