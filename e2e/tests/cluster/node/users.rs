//! What each controller's users go on doing while its chart is changed under them.

use anyhow::{Result, ensure};
use e2e::{
    Member, Node, Traffic, ensure_eq, eventually,
    scenarios::{
        Chart,
        cstor_replica::{self, REPLICA},
        deployment_splitter::{self, SPLIT},
        scale_to_zero::{self, ELASTI_SERVICE, Web},
        scylla_monitoring::{self, MAIN, MONITORING, PROMETHEUS},
        virtualservice::{self, CART},
    },
    text,
};
use quintet::meta::kinds;
use serde_json::{Value, json};

pub trait Users: Sized {
    const CHART: Chart;

    /// Proves the core job, and goes on from where that ends.
    async fn arrive(node: &Node) -> Result<Self>;

    /// Must succeed whether or not the controller runs.
    async fn change(&self, node: &Node, round: u32) -> Result<()>;

    /// Until the changes up to `round` have had their effect.
    async fn until_served(&self, node: &Node, round: u32) -> Result<()>;

    /// Checks what the uninstall has left them.
    async fn leave(self, node: &Node, round: u32) -> Result<()>;
}

/// Requests, all of which pass through the resolvers, while another service sleeps.
pub struct Clients(Traffic);

impl Users for Clients {
    const CHART: Chart = Chart::ScaleToZero;

    async fn arrive(node: &Node) -> Result<Self> {
        let api = &node.api;
        let mut busy = Web::new("shop/busy");
        busy.service["selector"].take();
        busy.deploy(api).await?;
        busy.manage(api, &json!({"type": "traffic"})).await?;
        Self::CHART.run_core_job(node).await?;
        busy.until_asleep(api).await?;
        Ok(Self(Traffic::start(api, &busy.key, 100)?))
    }

    async fn change(&self, _: &Node, _: u32) -> Result<()> {
        Ok(())
    }

    async fn until_served(&self, node: &Node, _: u32) -> Result<()> {
        node.api
            .until_reason(ELASTI_SERVICE, "shop/busy", "Awake")
            .await?;
        node.api
            .until_reason(ELASTI_SERVICE, scale_to_zero::WEB, "Asleep")
            .await
            .map(drop)
    }

    async fn leave(self, node: &Node, _: u32) -> Result<()> {
        self.0.stop().await?;
        node.api
            .kubectl("-n shop exec client -- standin fetch http://web/")
            .await
            .map(drop)
    }
}

/// Someone who keeps scaling a split, and its copies' identities at the start.
pub struct Scalers(Vec<Member>, Vec<Value>);

impl Scalers {
    fn quarter(round: u32) -> i32 {
        5 + i32::from(round % 2 == 1)
    }

    async fn copies(members: &[Member]) -> Result<Vec<Value>> {
        let copies = members
            .iter()
            .map(|member| member.api.get(kinds::DEPLOYMENT, deployment_splitter::WEB));
        let copies = futures::future::try_join_all(copies).await?;
        Ok(copies
            .iter()
            .map(|copy| json!([copy["metadata"]["uid"], copy["spec"]["template"]]))
            .collect())
    }
}

impl Users for Scalers {
    const CHART: Chart = Chart::DeploymentSplitter;

    async fn arrive(node: &Node) -> Result<Self> {
        let members = deployment_splitter::on_node(node).await?;
        let copies = Self::copies(&members).await?;
        Ok(Self(members, copies))
    }

    async fn change(&self, node: &Node, round: u32) -> Result<()> {
        node.api
            .patch(
                SPLIT,
                deployment_splitter::WEB,
                json!({"spec": {"replicas": 4 * Self::quarter(round)}}),
            )
            .await
    }

    async fn until_served(&self, node: &Node, round: u32) -> Result<()> {
        deployment_splitter::expect_shares(
            &node.api,
            &self.0,
            [2, 1, 1].map(|weight| weight * Self::quarter(round)),
        )
        .await
    }

    async fn leave(self, node: &Node, _: u32) -> Result<()> {
        node.api
            .kubectl("-n apps delete deploymentsplit web --timeout=1m")
            .await?;
        ensure_eq!(Self::copies(&self.0).await?, self.1);
        Ok(())
    }
}

/// A caller that logs its calls, and whose declared dependency keeps changing.
pub struct Callers;

impl Users for Callers {
    const CHART: Chart = Chart::VirtualService;

    async fn arrive(node: &Node) -> Result<Self> {
        Self::CHART.run_core_job(node).await.map(|()| Self)
    }

    async fn change(&self, node: &Node, round: u32) -> Result<()> {
        let dependency = format!("team-{round}/*");
        node.api
            .annotate(
                kinds::SERVICE,
                "mesh/front",
                "quintet.dev/dependencies",
                Some(&dependency),
            )
            .await
    }

    /// What was learned at the start is kept, and a new call is learned too.
    async fn until_served(&self, node: &Node, round: u32) -> Result<()> {
        let api = &node.api;
        let callee = format!("mesh/callee-{round}");
        api.put(
            kinds::SERVICE,
            &callee,
            json!({"spec": {"ports": [{"name": "http", "port": 80}]}}),
        )
        .await?;
        let address = api.get(kinds::SERVICE, &callee).await?["spec"]["clusterIP"].take();
        let expected = [
            CART.into(),
            format!("team-{round}/*"),
            format!("*/callee-{round}.mesh.svc.cluster.local"),
        ];
        eventually("all three are imported", async || {
            virtualservice::log_from_pod(api, text(&address), "shop.example").await?;
            let imports = api
                .get(virtualservice::SIDECAR, "mesh/lazyxds-front")
                .await?["spec"]["egress"]
                .to_string();
            ensure!(
                expected.iter().all(|host: &String| imports.contains(host)),
                "{imports}"
            );
            Ok(())
        })
        .await
    }

    async fn leave(self, node: &Node, _: u32) -> Result<()> {
        ensure_eq!(virtualservice::written(&node.api).await?, "");
        Ok(())
    }
}

/// Someone who keeps editing a stack, and its children's identities at the start.
pub struct Editors(Vec<Value>);

impl Editors {
    async fn children(node: &Node) -> Result<Vec<Value>> {
        let children = scylla_monitoring::children(&node.api, MAIN).await?;
        let secret = |child: &Value| {
            if child["kind"] == "Secret" {
                child["data"].to_string()
            } else {
                String::new()
            }
        };
        Ok(children
            .iter()
            .map(|child| {
                json!([
                    child["metadata"]["uid"],
                    quintet::meta::sha256(secret(child))
                ])
            })
            .collect())
    }
}

impl Users for Editors {
    const CHART: Chart = Chart::ScyllaMonitoring;

    async fn arrive(node: &Node) -> Result<Self> {
        Self::CHART.run_core_job(node).await?;
        Self::children(node).await.map(Self)
    }

    async fn change(&self, node: &Node, round: u32) -> Result<()> {
        let prometheus = json!({"retention": format!("{}d", round + 1)});
        node.api
            .patch(
                MONITORING,
                MAIN,
                json!({"spec": {"components": {"prometheus": prometheus}}}),
            )
            .await
    }

    async fn until_served(&self, node: &Node, round: u32) -> Result<()> {
        let retention = format!("{}d", round + 1);
        node.api
            .until(PROMETHEUS, MAIN, "has followed", |prometheus| {
                prometheus["spec"]["retention"] == retention
            })
            .await
            .map(drop)
    }

    async fn leave(self, node: &Node, _: u32) -> Result<()> {
        ensure_eq!(Self::children(node).await?, self.0);
        Ok(())
    }
}

/// A new replica in every round.
pub struct Provisioners;

impl Users for Provisioners {
    const CHART: Chart = Chart::CstorReplica;

    async fn arrive(node: &Node) -> Result<Self> {
        Self::CHART.run_core_job(node).await.map(|()| Self)
    }

    async fn change(&self, node: &Node, round: u32) -> Result<()> {
        let name = format!("pvc-{round}");
        let replica = serde_yaml::from_str(&cstor_replica::EXAMPLE.replace("pvc-ours", &name))?;
        node.api
            .put(REPLICA, &format!("openebs/{name}"), replica)
            .await
    }

    async fn until_served(&self, node: &Node, round: u32) -> Result<()> {
        eventually("each has its volume", async || {
            let volumes =
                cstor_replica::in_pod(&node.api, "zfs list -H -r -o name,quorum cstor-pool")
                    .await?;
            ensure!(
                (0..=round).all(|number| volumes.contains(&format!("/pvc-{number}\ton\n"))),
                "{volumes}"
            );
            Ok(())
        })
        .await
    }

    /// A volume that had been destroyed would come back without quorum.
    async fn leave(self, node: &Node, round: u32) -> Result<()> {
        Self::CHART.install(node).await?;
        self.until_served(node, round).await?;
        node.api
            .kubectl("-n openebs delete cstorvolumereplicas --all --timeout=2m")
            .await?;
        cstor_replica::check_and_own_engine(node).await
    }
}
