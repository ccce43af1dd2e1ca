//! A mutating admission webhook, served on loopback and called by a real API server.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::{Api, Identity, eventually, loopback};

const CONFIGURATION: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);

/// A mutating webhook, which serves until it is dropped.
pub struct Webhook {
    _server: AbortOnDropHandle<()>,
}

impl Webhook {
    /// The annotation that the webhook puts on every object.
    pub const MARK: &str = "example.com/admitted";

    /// Has `mutate` edit each object of these `kinds` that is created or updated, and waits until that is so.
    pub async fn register(api: &Api, kinds: &[Kind], mutate: fn(&mut Value)) -> Result<Self> {
        let listener = TcpListener::bind((loopback(), 0)).await?;
        let address = listener.local_addr()?;
        let identity = Identity::new(address.ip())?;
        let tls = Arc::new(identity.acceptor()?);
        let server = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let tls = tls.clone();
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    let stream = TokioIo::new(tls.accept(socket).await?);
                    let service = service_fn(|request| review(request, mutate));
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(stream, service)
                            .await?,
                    )
                });
            }
        }));

        let resources: Vec<&str> = kinds
            .iter()
            .chain([&kinds::CONFIG_MAP])
            .map(|kind| kind.plural)
            .collect();
        let webhook = json!({
            "name": "mutate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{address}"), "caBundle": ByteString(identity.certificate().into())},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}],
        });
        api.put(CONFIGURATION, "mutate", json!({"webhooks": [webhook]}))
            .await?;
        until_in_force(api).await?;
        Ok(Self { _server: server })
    }
}

async fn until_in_force(api: &Api) -> Result<()> {
    eventually("the webhook is in force", async || {
        let probe = json!({"metadata": {"generateName": "probe-"}});
        let made: Value = api
            .cluster
            .create(kinds::CONFIG_MAP, &Key::new("kube-system", "probe"), &probe)
            .await?;
        ensure!(
            made["metadata"]["annotations"][Webhook::MARK].is_string(),
            "it is not called"
        );
        Ok(())
    })
    .await
}

async fn review(request: Request<Incoming>, mutate: fn(&mut Value)) -> Result<Response<String>> {
    let mut review: Value =
        serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut request = review["request"].take();
    let object = &mut request["object"];
    object["metadata"]["annotations"][Webhook::MARK] = "true".into();
    mutate(object);
    let members = object.as_object().into_iter().flatten();
    let patch: Value = members
        .map(|(name, value)| json!({"op": "add", "path": format!("/{name}"), "value": value}))
        .collect();
    let patch = ByteString(patch.to_string().into());
    review["response"] =
        json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string())?)
}
