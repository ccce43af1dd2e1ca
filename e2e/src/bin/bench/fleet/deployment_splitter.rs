//! Splits with a ConfigMap and a Service each, over three members. Those are API servers alone, so no copy ever has a pod.

use anyhow::Result;
use e2e::{
    Audit, ControlPlane, Release,
    scenarios::deployment_splitter::{MEMBERS, SPLIT, join_wholly},
};
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};

use super::Fleet;
use crate::load;

const RBAC: &str = include_str!("../../../../../examples/deployment-splitter-member.yaml");

pub struct DeploymentSplitter {
    members: Vec<(ControlPlane, Audit)>,
}

/// What a member's Deployment controller would make of a copy, and the hub then caches.
fn replica_set(key: &Key) -> (Kind, Value) {
    let (_, mut set) = load::deployment(key, 1);
    let uid = &quintet::meta::sha256(&key.name)[..36];
    let owner = quintet::meta::Owner {
        kind: kinds::DEPLOYMENT,
        key: key.clone(),
        uid: uid.into(),
        paused: false,
    };
    set["metadata"]["ownerReferences"] = json!([owner.as_controller()]);
    (kinds::REPLICA_SET, set)
}

impl Fleet for DeploymentSplitter {
    const CHART: &str = "deployment-splitter";
    const KIND: Kind = SPLIT;

    async fn install(hub: &ControlPlane, size: usize) -> Result<(Self, Release)> {
        let release = Release::install(hub, Self::CHART, json!({"copySecrets": true})).await?;
        let mut members = Vec::new();
        for name in MEMBERS {
            let (member, audit) = ControlPlane::audited().await?;
            member.api.namespace("apps").await?;
            load::make_namespaces(&member.api).await?;
            load::create_all(&member.api, (0..size).map(load::key), |key| {
                vec![replica_set(key)]
            })
            .await?;
            member.api.apply("", RBAC).await?;
            let token = member
                .api
                .kubectl("-n quintet-member create token hub --duration=24h")
                .await?;
            join_wholly(
                &hub.api,
                name,
                &member.api,
                &member.kubeconfig(member.address, token.trim()),
            )
            .await?;
            members.push((member, audit));
        }
        Ok((Self { members }, release))
    }

    fn objects(key: &Key) -> Vec<(Kind, Value)> {
        let targets = MEMBERS.map(|name| json!({"name": name}));
        let spec = json!({"templateRef": {"name": key.name}, "replicas": 3, "targets": targets});
        let mut template = load::deployment(key, 0);
        template.1["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": key.name}}]);
        // Headless, since an API server's time to allocate an address grows with those in use.
        let mut service = load::service(key);
        service.1["spec"]["clusterIP"] = "None".into();
        vec![
            load::config_map(key),
            service,
            template,
            (SPLIT, json!({"spec": spec})),
        ]
    }

    fn change(round: usize) -> (Kind, Value) {
        (SPLIT, json!({"spec": {"replicas": 6 + 3 * round}}))
    }

    fn is_done(split: &Value) -> bool {
        let placements = split["status"]["placements"]
            .as_array()
            .into_iter()
            .flatten();
        let placed = placements
            .filter(|placement| placement["reason"] == "RollingOut")
            .filter_map(|placement| placement["replicas"].as_u64());
        split["spec"]["replicas"] == placed.sum::<u64>()
    }

    fn members(&self) -> Vec<&Audit> {
        self.members.iter().map(|(_, audit)| audit).collect()
    }
}
