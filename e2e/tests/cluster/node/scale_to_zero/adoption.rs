//! A namespace of ordinary applications behind Traefik, which one annotation puts to sleep.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    Traffic, condition, ensure_eq, eventually, run, scenarios::scale_to_zero::ELASTI_SERVICE,
};
use futures::future::try_join_all;
use quintet::meta::{
    Kind,
    kinds::{NAMESPACE, SERVICE},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    CHART, TestEnv,
    applications::{App, deploy_traefik, route_to},
    with_env,
};

const SLEEP_AFTER: &str = "quintet.dev/sleep-after";
const VOLUME: Kind = Kind::new("v1", "PersistentVolume", "persistentvolumes");
const SERVICES: [&str; 5] = ["app", "nginx", "redis", "db", "db-hl"];
const APPLY_INTERVAL: Duration = Duration::from_secs(3);
/// Each name under which the database is woken in turn.
const DATABASE_HOSTS: [&str; 3] = ["db-0.db-hl", "db", "db-hl"];

pub async fn one_annotation_puts_a_namespace_of_unchanged_charts_to_sleep() -> Result<()> {
    with_env("team", async |env| {
        env.install_with_observer().await?;
        let team = Team::install(env).await?;
        env.api
            .annotate(NAMESPACE, env.namespace, SLEEP_AFTER, Some("10s"))
            .await?;
        tokio::select! {
            result = team.keep_applying() => result?,
            result = team.sleep_and_wake() => result?,
        }
        team.ensure_reported().await?;
        team.remove_the_annotation().await
    })
    .await
}

/// Two Helm releases, and a pod with the databases' clients.
struct Team<'a> {
    env: &'a TestEnv,
    app: App<'a>,
    backends: TempDir,
    /// What both releases have installed.
    manifests: String,
    applies: Cell<u32>,
    rows: Cell<u32>,
}

impl<'a> Team<'a> {
    async fn install(env: &'a TestEnv) -> Result<Self> {
        deploy_traefik(env).await?;
        let folder = format!("/run/quintet-db-{}", jiff::Timestamp::now().as_second());
        let volume = json!({
            "storageClassName": "manual", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": folder, "type": "DirectoryOrCreate"},
        });
        env.api.put(VOLUME, "db", json!({"spec": volume})).await?;
        let container = json!({"name": "main", "image": "localhost/quintet/databases:dev", "command": ["sleep", "1d"]});
        let clients =
            json!({"spec": {"containers": [container], "terminationGracePeriodSeconds": 1}});
        env.node.start_pod(&env.key("clients"), clients).await?;

        let backends = TempDir::new()?;
        std::fs::create_dir(backends.path().join("templates"))?;
        std::fs::write(
            backends.path().join("Chart.yaml"),
            "{apiVersion: v2, name: backends, version: 1.0.0}",
        )?;
        std::fs::write(
            backends.path().join("templates/all.yaml"),
            include_str!("backends.yaml"),
        )?;
        let mut team = Self {
            app: App::install(env, "app", "nginx", json!({})).await?,
            env,
            backends,
            manifests: String::new(),
            applies: Cell::new(0),
            rows: Cell::new(0),
        };
        team.upgrade().await?;
        route_to(env, "nginx").await?;
        for release in ["app", "backends"] {
            let arguments = ["get", "manifest", release, "--namespace", env.namespace];
            team.manifests += &run(env.api.command("helm").args(arguments), "").await?;
        }
        for service in ["traefik", "app-by-traefik"] {
            env.api
                .annotate(SERVICE, &env.key(service), SLEEP_AFTER, Some("never"))
                .await?;
        }
        eventually("all answer", async || {
            team.sql("db", "create table if not exists visits (at timestamp)")
                .await?;
            team.ping_redis().await?;
            env.client("fetch http://traefik/").await
        })
        .await?;
        Ok(team)
    }

    async fn sleep_and_wake(&self) -> Result<()> {
        let env = self.env;
        // Traefik keeps its connections open until nginx closes them, which takes over a minute.
        let others_sleep = async {
            self.until_asleep(&SERVICES[..3]).await?;
            env.until_kept_awake_by("db", "from pod team/clients")
                .await?;
            env.until_kept_awake_by("db-hl", "to port 5432").await
        };
        tokio::select! {
            result = self.keep_inserting(async || Ok(())) => result?,
            result = others_sleep => result?,
        }
        let close_idle = "quintet.dev/close-idle-connections";
        env.api
            .annotate(NAMESPACE, env.namespace, close_idle, Some("true"))
            .await?;

        let mut sent = 0;
        for (round, host) in DATABASE_HOSTS.into_iter().enumerate() {
            self.until_asleep(&SERVICES).await?;
            self.upgrade().await?;
            self.until_asleep(&SERVICES).await?;

            let urls =
                ["app", "app-by-traefik", "nginx", "traefik"].map(|host| format!("http://{host}/"));
            let requests = Traffic::steady(&env.api, env.namespace, &urls)?;
            tokio::try_join!(self.insert(host), self.ping_redis())?;
            let while_awake = async {
                self.until_nothing_is_in_the_path().await?;
                self.upgrade().await?;
                if round == 0 {
                    self.kill_quintet_during_a_transaction().await?;
                }
                anyhow::Ok(())
            };
            tokio::select! {
                result = self.keep_inserting(async || self.ping_redis().await) => result?,
                result = while_awake => result.context(format!("round {round}"))?,
            }
            sent += requests.stop().await.context(format!("round {round}"))?;
        }
        self.until_asleep(&SERVICES).await?;
        let rows: u32 = self
            .sql("db", "select count(*) from visits")
            .await?
            .trim()
            .parse()?;
        ensure!(
            rows >= self.rows.get(),
            "{rows} of {} rows are left",
            self.rows.get()
        );
        println!(
            "{sent} requests and {rows} inserts, through {} applies",
            self.applies.get()
        );
        Ok(())
    }

    /// What a GitOps tool does. It sets `replicas` and the selectors back each time.
    async fn keep_applying(&self) -> Result<()> {
        let mut ticks = interval(APPLY_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.env
                .api
                .apply(self.env.namespace, &self.manifests)
                .await?;
            self.applies.set(self.applies.get() + 1);
        }
    }

    /// Inserts a row each second, on a new connection to the pod's own name. `also` follows each.
    async fn keep_inserting(&self, also: impl AsyncFn() -> Result<()>) -> Result<()> {
        let mut ticks = interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.insert(DATABASE_HOSTS[0]).await?;
            also().await?;
        }
    }

    async fn upgrade(&self) -> Result<()> {
        let mut helm = self.env.api.command("helm");
        helm.args([
            "upgrade",
            "--install",
            "--namespace",
            self.env.namespace,
            "backends",
        ]);
        tokio::try_join!(
            self.app.upgrade("first"),
            run(helm.arg(self.backends.path()), "")
        )
        .map(drop)
    }

    /// Waits until each of `services` has stayed asleep through three applies.
    async fn until_asleep(&self, services: &[&str]) -> Result<()> {
        let stays_asleep = async |service: &&str| {
            let mut since = (Value::Null, 0);
            eventually(&format!("{service} stays asleep"), async || {
                let mut status = self
                    .env
                    .api
                    .get(ELASTI_SERVICE, &self.env.key(service))
                    .await?["status"]
                    .take();
                ensure!(status["sleep"].is_object(), "its status is {status}");
                if since.0 != status["sleep"] {
                    since = (status["sleep"].take(), self.applies.get());
                }
                ensure!(
                    self.applies.get() >= since.1 + 3,
                    "it has only just fallen asleep"
                );
                let app = service.trim_end_matches("-hl");
                let path = format!(
                    "/api/v1/namespaces/{}/pods?labelSelector=app={app}",
                    self.env.namespace
                );
                let pods = self.env.api.list(&path).await?;
                ensure!(
                    pods.iter()
                        .all(|pod| condition(pod, "Ready")["status"] != "True"),
                    "it has a ready pod"
                );
                Ok(())
            })
            .await
        };
        try_join_all(services.iter().map(stays_asleep))
            .await
            .map(drop)
    }

    /// Waits until the Services have no slice of the controller's, and finds nothing changed.
    async fn until_nothing_is_in_the_path(&self) -> Result<()> {
        let slices = format!(
            "-n {} get endpointslices -o name -l endpointslice.kubernetes.io/managed-by=scale-to-zero.quintet.dev",
            self.env.namespace
        );
        eventually("no slice leads to a resolver", async || {
            ensure_eq!(self.env.api.kubectl(&slices).await?, "");
            Ok(())
        })
        .await?;
        // Helm adds a label and annotations, which a plain diff would show.
        let arguments = [
            "diff",
            "--server-side",
            "--namespace",
            self.env.namespace,
            "--filename=-",
        ];
        ensure_eq!(
            run(
                self.env.api.command("kubectl").args(arguments),
                &self.manifests
            )
            .await?,
            ""
        );
        let objects = format!(
            "-n {} get services,deployments,statefulsets -o yaml --show-managed-fields -l app.kubernetes.io/managed-by=Helm",
            self.env.namespace
        );
        let objects = self.env.api.kubectl(&objects).await?;
        ensure!(
            !objects.contains("quintet.dev") && !objects.contains(CHART),
            "{objects}"
        );
        Ok(())
    }

    async fn kill_quintet_during_a_transaction(&self) -> Result<()> {
        let env = self.env;
        let transaction = self.sql(
            "db",
            "begin; insert into visits values (now()); select pg_sleep(15); commit",
        );
        let kill = async {
            let open = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
            eventually("the transaction is open", async || {
                ensure_eq!(self.sql("db", open).await?.trim(), "1");
                Ok(())
            })
            .await?;
            env.api
                .kubectl("-n quintet delete pods --all --grace-period=0 --force")
                .await
        };
        tokio::try_join!(transaction, kill).map(drop)
    }

    async fn ensure_reported(&self) -> Result<()> {
        let arguments = ["report", "--output=json", "--namespace", self.env.namespace];
        let report: Value =
            serde_json::from_str(&run(self.env.api.command(CHART).args(arguments), "").await?)?;
        let services = report["services"].as_array().context("no services")?;
        ensure_eq!(services.len(), SERVICES.len());
        let nginx = services
            .iter()
            .find(|service| service["service"] == "nginx")
            .context("no nginx")?;
        ensure!(nginx["wakeUps"].as_u64() >= Some(3), "{nginx}");
        // Its two pods request 50 millicores each.
        let hours = nginx["asleepSeconds"].as_f64().unwrap_or_default() / 3600.0;
        let cpu_hours = report["total"]["cpuCoreHours"].as_f64().unwrap_or_default();
        ensure!(
            hours > 0.0 && (cpu_hours - hours / 10.0).abs() < 1e-9,
            "{report}"
        );
        println!(
            "{}",
            run(self.env.api.command(CHART).arg("report"), "").await?
        );
        Ok(())
    }

    async fn remove_the_annotation(&self) -> Result<()> {
        let TestEnv { api, namespace, .. } = self.env;
        api.annotate(NAMESPACE, namespace, SLEEP_AFTER, None)
            .await?;
        let own =
            format!("-n {namespace} get elastiservices,services -o name -l quintet.dev/managed-by");
        eventually("the controller's objects are gone", async || {
            ensure_eq!(api.kubectl(&own).await?, "");
            Ok(())
        })
        .await?;
        self.until_nothing_is_in_the_path().await?;
        self.env.client("fetch http://nginx/").await?;
        self.ping_redis().await?;
        self.insert("db").await
    }

    async fn insert(&self, host: &str) -> Result<()> {
        self.sql(host, "insert into visits values (now())").await?;
        self.rows.set(self.rows.get() + 1);
        Ok(())
    }

    async fn sql(&self, host: &str, statement: &str) -> Result<String> {
        self.exec(&[
            "psql",
            "--tuples-only",
            "--host",
            host,
            "--command",
            statement,
        ])
        .await
    }

    async fn ping_redis(&self) -> Result<()> {
        ensure_eq!(
            self.exec(&["redis-cli", "-h", "redis", "ping"])
                .await?
                .trim(),
            "PONG"
        );
        Ok(())
    }

    async fn exec(&self, command: &[&str]) -> Result<String> {
        let mut kubectl = self.env.api.command("kubectl");
        kubectl.args(["exec", "clients", "--namespace", self.env.namespace, "--"]);
        run(kubectl.args(command), "").await
    }
}
