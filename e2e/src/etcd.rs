//! An etcd process, and direct access to the keys that an API server keeps in it.

use std::{collections::BTreeMap, path::Path, process::Command};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Daemon, loopback};

/// The most operations that etcd accepts in one transaction.
const TRANSACTION_LIMIT: usize = 128;

/// For each key, the revision at which the key was last written.
pub(crate) type Revisions = BTreeMap<String, String>;

pub(crate) struct Etcd {
    pub process: Daemon,
    pub url: String,
}

#[derive(Deserialize)]
struct Range {
    kvs: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    key: ByteString,
    mod_revision: String,
}

impl Etcd {
    pub fn start(folder: &Path) -> Result<Self> {
        let ip = loopback();
        let url = format!("http://{ip}:22379");
        let mut command = Command::new("etcd");
        command
            .current_dir(folder)
            .args(["--data-dir=etcd", "--unsafe-no-fsync"])
            .arg(format!("--listen-client-urls={url}"))
            .arg(format!("--advertise-client-urls={url}"))
            .arg(format!("--listen-peer-urls=http://{ip}:22380"));
        let process = Daemon::start(&mut command)?;
        Ok(Self { process, url })
    }

    /// Lists every key under `/registry/`, where the API server stores objects.
    pub async fn revisions(&self) -> Result<Revisions> {
        let request = json!({
            "key": ByteString("/registry/".into()),
            "range_end": ByteString("/registry0".into()),
            "keys_only": true,
        });
        let range: Range = serde_json::from_slice(&self.call("range", &request).await?)?;
        range
            .kvs
            .into_iter()
            .map(|entry| Ok((String::from_utf8(entry.key.0)?, entry.mod_revision)))
            .collect()
    }

    pub async fn delete(&self, keys: &[&String]) -> Result<()> {
        for keys in keys.chunks(TRANSACTION_LIMIT) {
            let deletes: Vec<Value> = keys
                .iter()
                .map(|key| ByteString(key.as_bytes().into()))
                .map(|key| json!({"request_delete_range": {"key": key}}))
                .collect();
            self.call("txn", &json!({"success": deletes})).await?;
        }
        Ok(())
    }

    /// Calls etcd's JSON gateway.
    async fn call(&self, method: &str, request: &Value) -> Result<Bytes> {
        let request = http::Request::post(format!("{}/v3/kv/{method}", self.url))
            .body(Full::new(Bytes::from(request.to_string())))?;
        let client = Client::builder(TokioExecutor::new()).build_http();
        let response = client.request(request).await?;
        let status = response.status();
        let body = response.into_body().collect().await?.to_bytes();
        ensure!(status.is_success(), "etcd answered {status}: {body:?}");
        Ok(body)
    }
}
