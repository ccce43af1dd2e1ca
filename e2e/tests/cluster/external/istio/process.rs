//! A real istiod, as a process. It listens on all addresses, so it runs only in a sealed test.

use std::process::Command;

use anyhow::{Result, ensure};
use bytes::Bytes;
use e2e::{Api, ControlPlane, Daemon};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tempfile::TempDir;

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
        let kinds = "sidecars,telemetries,serviceentries,virtualservices,destinationrules";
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
            ensure!(
                verdict["allowed"] == true && verdict["warnings"].is_null(),
                "{verdict} for {object}"
            );
        }
        Ok(())
    }
}
