//! Objects in bulk, about as large as those that a Helm chart renders.

use anyhow::Result;
use e2e::Api;
use futures::{StreamExt, TryStreamExt, stream};
use quintet::meta::{Key, Kind, kinds};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub const NAMESPACES: usize = 10;

/// The names have one length, so none contains another. Later numbers sort later within a namespace.
pub fn key(number: usize) -> Key {
    Key::new(namespace(number % NAMESPACES), format!("app-{number:05}"))
}

/// The name of the [`key`] that the object `name` was made for.
pub fn name_within(name: &str) -> Option<&str> {
    name[name.find("app-")?..].get(.."app-00000".len())
}

pub fn namespace(number: usize) -> String {
    format!("team-{number}")
}

pub async fn make_namespaces(api: &Api) -> Result<()> {
    for number in 0..NAMESPACES {
        api.namespace(&namespace(number)).await?;
    }
    Ok(())
}

/// Creates the `objects` for each of `keys`, under that key.
pub async fn create_all(
    api: &Api,
    keys: impl IntoIterator<Item = Key>,
    objects: impl Fn(&Key) -> Vec<(Kind, Value)>,
) -> Result<()> {
    let create = async |key: Key| {
        for (kind, mut object) in objects(&key) {
            (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
            object["metadata"]["name"] = key.name.as_str().into();
            api.cluster
                .create::<IgnoredAny>(kind, &key, &object)
                .await?;
        }
        Ok(())
    };
    stream::iter(keys)
        .map(create)
        .buffer_unordered(8)
        .try_collect()
        .await
}

fn metadata(key: &Key) -> Value {
    let labels = json!({
        "app": key.name, "app.kubernetes.io/name": key.name, "app.kubernetes.io/version": "1.4.2",
        "app.kubernetes.io/managed-by": "Helm",
    });
    json!({"labels": labels, "annotations": {"meta.helm.sh/release-name": key.name}})
}

pub fn pod(key: &Key) -> (Kind, Value) {
    let container = json!({
        "name": "web", "image": "localhost/web:1.4.2", "ports": [{"name": "web", "containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}], "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "readinessProbe": {"httpGet": {"port": "web", "path": "/healthz"}},
    });
    (
        kinds::POD,
        json!({"metadata": metadata(key), "spec": {"containers": [container]}}),
    )
}

pub fn deployment(key: &Key, replicas: u32) -> (Kind, Value) {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": key.name}}, "template": pod(key).1});
    (
        kinds::DEPLOYMENT,
        json!({"metadata": metadata(key), "spec": spec}),
    )
}

pub fn service(key: &Key) -> (Kind, Value) {
    let spec = json!({"selector": {"app": key.name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]});
    (
        kinds::SERVICE,
        json!({"metadata": metadata(key), "spec": spec}),
    )
}

pub fn config_map(key: &Key) -> (Kind, Value) {
    (
        kinds::CONFIG_MAP,
        json!({"metadata": metadata(key), "data": {"settings": "x".repeat(1024)}}),
    )
}

pub fn secret(key: &Key) -> (Kind, Value) {
    (
        kinds::SECRET,
        json!({"metadata": metadata(key), "stringData": {"token": "x".repeat(1024)}}),
    )
}
