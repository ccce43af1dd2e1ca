//! How long people wait for a sleeping service, and what they see meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{Daemon, eventually, fetch, scenarios::scale_to_zero::Web, text};
use futures::future::try_join_all;
use quintet::meta::kinds::{DEPLOYMENT, NAMESPACE, SECRET, SERVICE};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    TestEnv,
    applications::{deploy_traefik, route_to},
    observing::port_forward,
    with_env,
};

const SLEEP_AFTER: &str = "quintet.dev/sleep-after";

/// The front end calls the API, which calls the database.
pub async fn a_chain_of_three_wakes_at_once() -> Result<()> {
    with_env("chain", async |env| {
        let api = &env.api;
        env.install_with_observer().await?;
        let chain = [("front", 3000), ("api", 4000), ("db", 5000)].map(|(name, start)| env.web(name).starting_in(start));
        try_join_all(chain.iter().map(|web| web.deploy(api))).await?;
        try_join_all(chain.iter().map(|web| env.until_available(web))).await?;
        api.annotate(NAMESPACE, env.namespace, SLEEP_AFTER, Some("10s")).await?;
        let wake = async |url: &str| -> Result<Duration> {
            try_join_all(chain.iter().map(|web| web.until_asleep(api))).await?;
            let started = Instant::now();
            env.client(&format!("fetch {url}")).await?;
            Ok(started.elapsed())
        };
        let through_all = "http://front/receipt/api/receipt%2Fdb%2Fhealthz";
        let slowest = wake("http://db/").await?;
        let in_turn = wake(through_all).await?;
        api.annotate(SERVICE, "chain/front", "quintet.dev/wake-with", Some("api, db")).await?;
        eventually("the ElastiService has the annotation", async || {
            let annotations = api.kubectl("-n chain get elastiservice front -o jsonpath={.metadata.annotations}").await?;
            ensure!(annotations.contains("wake-with"), "{annotations}");
            Ok(())
        })
        .await?;
        let together = wake(through_all).await?;
        println!("the slowest alone: {slowest:.1?}; one after another: {in_turn:.1?}; together: {together:.1?}");
        ensure!(in_turn > Duration::from_secs(12), "the request did not pass through all three");
        ensure!(together < slowest.mul_f64(1.3), "{together:?} against {slowest:?}");
        Ok(())
    })
    .await
}

/// The browser reaches Traefik through a forwarded port, and is never told to reload.
pub async fn a_browser_is_shown_the_waiting_page() -> Result<()> {
    with_env("page", async |env| {
        let api = &env.api;
        env.install_with_observer().await?;
        deploy_traefik(env).await?;
        let web = env.web("site").starting_in(6000);
        let key = web.key.to_string();
        web.deploy(api).await?;
        route_to(env, "site").await?;
        env.until_available(&env.web("traefik")).await?;
        let (_forwarding, address) = port_forward(env, "service/traefik").await?;
        let annotations = json!({SLEEP_AFTER: "5s", "quintet.dev/waiting-page": "true", "quintet.dev/close-idle-connections": "true"});
        api.patch(SERVICE, &key, json!({"metadata": {"annotations": annotations}})).await?;

        // A page with no title is named by its address.
        let site = format!("{address}/?q=1#part");
        let browser = Browser::open_when_asleep(env, &web, &site).await?;
        browser.until_title("Starting up").await?;
        browser.until_title(&site).await?;
        ensure!(env.client("fetch http://site/").await?.starts_with("request 2 "), "the site got other requests");

        let own = "<title>Bitte warten – {{state}}</title>";
        api.annotate(SERVICE, &key, "quintet.dev/waiting-page-html", Some(own)).await?;
        web.until_asleep(api).await?;
        let mut pod = web.pod.clone();
        pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "settings"}}]);
        api.patch(DEPLOYMENT, &key, json!({"spec": {"template": {"spec": pod}}})).await?;
        let browser = Browser::open_when_asleep(env, &web, &site).await?;
        browser.until_title("Bitte warten – starting").await?;
        browser.until_title("Bitte warten – failed").await?;
        api.put(SECRET, "page/settings", json!({})).await?;
        browser.until_title(&site).await
    })
    .await
}

/// Headless Chromium, with one page open.
struct Browser {
    _process: Daemon,
    profile: TempDir,
}

impl Browser {
    async fn open_when_asleep(env: &TestEnv, web: &Web, site: &str) -> Result<Self> {
        web.until_asleep(&env.api).await?;
        let profile = TempDir::new()?;
        let mut command = std::process::Command::new("chromium");
        command
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args([
                "--headless",
                "--remote-debugging-port=0",
                "--disable-gpu",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ]);
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        Ok(Self {
            _process: Daemon::start(command.arg(format!("http://{site}")))?,
            profile,
        })
    }

    async fn until_title(&self, title: &str) -> Result<()> {
        eventually(&format!("the page's title is {title}"), async || {
            let ports = std::fs::read_to_string(self.profile.path().join("DevToolsActivePort"))?;
            let port = ports.lines().next().context("no port")?;
            let (_, targets) = fetch(&format!("http://127.0.0.1:{port}/json")).await?;
            let targets: Vec<Value> = serde_json::from_str(&targets)?;
            let titles: Vec<&str> = targets
                .iter()
                .map(|target| text(&target["title"]))
                .collect();
            ensure!(titles.contains(&title), "the titles are {titles:?}");
            Ok(())
        })
        .await
    }
}
