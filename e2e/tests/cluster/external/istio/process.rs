//! A real istiod, as a process. It listens on all addresses, so it runs only in a sealed test.

use std::{process::Command, sync::LazyLock};

use anyhow::{Result, ensure};
use bytes::Bytes;
use e2e::{Api, ControlPlane, Daemon};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The version of istiod, which a sidecar claims as its own.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut istiod = Command::new(std::env::var("ISTIOD").unwrap_or_default());
    let output = istiod.args(["version", "--short"]).output();
    let printed =
        String::from_utf8(output.map(|it| it.stdout).unwrap_or_default()).unwrap_or_default();
    printed.split_whitespace().last().unwrap_or_default().into()
});

pub struct Istiod {
    process: Daemon,
    _folder: TempDir,
}

impl Istiod {
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        ensure!(
            e2e::is_sealed(),
            "istiod must not run on the machine's own network"
        );
        let folder = tempfile::tempdir()?;
        std::fs::write(
            folder.path().join("kubeconfig"),
            plane.kubeconfig(plane.address, &plane.admin_token),
        )?;
        let mut istiod = Command::new(std::env::var("ISTIOD")?);
        // With no HTTPS address, the validating webhook is served on the plain one.
        istiod.args([
            "discovery",
            "--kubeconfig=kubeconfig",
            "--httpsAddr=",
            "--httpAddr=127.0.0.1:15080",
        ]);
        // These two filters exist only in Istio's own build of Envoy.
        istiod
            .env("PILOT_ENABLE_METADATA_EXCHANGE", "false")
            .env("PILOT_ENABLE_ALPN_FILTER", "false");
        let process = Daemon::start(
            istiod
                .env("POD_NAMESPACE", "istio-system")
                .current_dir(&folder),
        )?;
        Ok(Self {
            process,
            _folder: folder,
        })
    }

    pub async fn stop(self) -> Result<()> {
        self.process.kill()?;
        self.process.wait().await.map(drop)
    }

    /// Puts what the controller has written to the webhook, which is stricter than the CRDs.
    pub async fn validate_written_objects(&self, api: &Api) -> Result<()> {
        let kinds =
            "sidecars,telemetries,serviceentries,virtualservices,destinationrules,envoyfilters";
        let ours = api
            .kubectl(&format!("get {kinds} -A -o json -l quintet.dev/managed-by"))
            .await?;
        let ours: Vec<Value> =
            serde_json::from_value(serde_json::from_str::<Value>(&ours)?["items"].take())?;
        ensure!(ours.len() >= 2, "nothing was written");
        let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
        for object in ours {
            let request = json!({"uid": "1", "operation": "CREATE", "kind": {"kind": object["kind"]}, "object": object});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let request = http::Request::post("http://127.0.0.1:15080/validate")
                .header("content-type", "application/json");
            let answer = client
                .request(request.body(review.to_string().into())?)
                .await?
                .collect()
                .await?
                .to_bytes();
            let verdict = serde_json::from_slice::<Value>(&answer)?["response"].take();
            // istiod has one warning for every EnvoyFilter, whatever is in it.
            let mut warnings = verdict["warnings"]
                .as_array()
                .into_iter()
                .flatten()
                .map(e2e::text);
            ensure!(
                verdict["allowed"] == true
                    && warnings.all(|it| it.starts_with("EnvoyFilter exposes internal")),
                "{verdict} for {object}"
            );
        }
        Ok(())
    }
}
