//! A cluster as its administrator sees it.

use std::{
    collections::{HashMap, hash_map::Entry},
    io::Write,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{
    Config, Resource,
    api::{DynamicObject, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::{GroupVersion, Request},
    discovery::{Scope, pinned_kind},
};
use quintet::{
    client::{Cluster, Subresource},
    meta::{Kind, kinds},
};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;

use crate::{chart::objects_in, eventually, run};

/// An administrator's client of one cluster.
#[derive(Clone)]
pub struct Api {
    pub cluster: Cluster,
    pub config: Config,
    client: kube::Client,
    kubeconfig: Arc<NamedTempFile>,
    /// kubectl caches discovery by the server's address, and an earlier test may have left other
    /// CRDs in a shared cache.
    kubectl_cache: Arc<TempDir>,
}

impl Api {
    pub async fn new(kubeconfig: &str) -> Result<Self> {
        let config = Config::from_custom_kubeconfig(
            Kubeconfig::from_yaml(kubeconfig)?,
            &KubeConfigOptions::default(),
        )
        .await?;
        let mut file = NamedTempFile::new()?;
        file.write_all(kubeconfig.as_bytes())?;
        let cluster = Cluster::connect(config.clone(), "e2e", Duration::from_secs(30))?;
        Ok(Self {
            cluster,
            client: config.clone().try_into()?,
            config,
            kubeconfig: Arc::new(file),
            kubectl_cache: Arc::new(TempDir::new()?),
        })
    }

    /// A command for `program`, such as kubectl, that uses this cluster and never the user's.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig.path());
        command.env("KUBECACHEDIR", self.kubectl_cache.path());
        command
    }

    /// Runs kubectl with `arguments`, which are split at spaces.
    pub async fn kubectl(&self, arguments: &str) -> Result<String> {
        run(
            self.command("kubectl").args(arguments.split_whitespace()),
            "",
        )
        .await
    }

    /// Applies manifests, as [`Self::apply_objects`] does.
    pub async fn apply(&self, namespace: &str, manifests: &str) -> Result<()> {
        self.apply_objects(namespace, &objects_in(manifests)?).await
    }

    /// Does what `kubectl apply --server-side --force-conflicts` does, without the cost of its
    /// OpenAPI downloads, and waits for any CRDs among `objects` to be served.
    pub async fn apply_objects(&self, namespace: &str, objects: &[Value]) -> Result<()> {
        let parameters = PatchParams::apply("kubectl").force().validation_strict();
        let mut discovered = HashMap::new();
        for object in objects {
            let kind = (text(&object["apiVersion"]), text(&object["kind"]));
            if let Entry::Vacant(entry) = discovered.entry(kind) {
                let kind = GroupVersion::from_str(kind.0)?.with_kind(kind.1);
                entry.insert(pinned_kind(&self.client, &kind).await?);
            }
            let (resource, capabilities) = &discovered[&kind];
            let namespace = match (capabilities.scope.clone(), namespace) {
                (Scope::Cluster, _) => None,
                (_, "") => object["metadata"]["namespace"].as_str().or(Some("default")),
                _ => Some(namespace),
            };
            let name = text(&object["metadata"]["name"]);
            let request = Request::new(DynamicObject::url_path(resource, namespace));
            let request = request.patch_metadata(name, &parameters, &Patch::Apply(object))?;
            self.client
                .request_text(request)
                .await
                .with_context(|| format!("cannot apply {} {name}", resource.kind))?;
        }
        for object in objects {
            if object["kind"] == kinds::CRD.name {
                self.await_crd(text(&object["metadata"]["name"])).await?;
            }
        }
        Ok(())
    }

    pub async fn await_crd(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} is served"), async || {
            ensure!(self.is_served(name).await?, "discovery does not list it");
            Ok(())
        })
        .await
    }

    /// Whether discovery lists the CRD `name`, in any version.
    pub async fn is_served(&self, name: &str) -> Result<bool> {
        let (plural, group) = name.split_once('.').context("not the name of a CRD")?;
        let versions = match self.read(&format!("/apis/{group}")).await {
            Ok(group) => serde_json::from_str::<APIGroup>(&group)?.versions,
            Err(error) => match error.downcast_ref() {
                Some(kube::Error::Api(status)) if status.code == 404 => return Ok(false),
                _ => return Err(error),
            },
        };
        for version in versions {
            let list = self.client.list_api_group_resources(&version.group_version);
            if list
                .await?
                .resources
                .iter()
                .any(|resource| resource.name == plural)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Issues a token for the ServiceAccount `key`, which is `namespace/name`.
    pub async fn token(&self, key: &str) -> Result<String> {
        let key = quintet::meta::Key::from(key);
        let path = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{}/token",
            key.namespace, key.name
        );
        let body = json!({"spec": {"expirationSeconds": 24 * 3600}});
        let request = http::Request::post(path).body(body.to_string().into_bytes())?;
        let issued: Value = self.client.request(request).await?;
        Ok(text(&issued["status"]["token"]).into())
    }

    /// Creates a namespace and its default ServiceAccount.
    pub async fn namespace(&self, name: &str) -> Result<()> {
        self.put(kinds::NAMESPACE, name, json!({})).await?;
        // Pods are refused until this exists, and not every test runs the controller that makes it.
        self.put(
            kinds::SERVICE_ACCOUNT,
            &format!("{name}/default"),
            json!({}),
        )
        .await
    }

    /// Applies one object. `key` is `namespace/name`.
    pub async fn put(&self, kind: Kind, key: &str, mut object: Value) -> Result<()> {
        let key = quintet::meta::Key::from(key);
        (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
        object["metadata"]["name"] = key.name.as_str().into();
        Ok(self.cluster.apply(kind, &key, &object).await.map(drop)?)
    }

    pub async fn patch(&self, kind: Kind, key: &str, patch: Value) -> Result<()> {
        Ok(self
            .cluster
            .merge(kind, &key.into(), &patch)
            .await
            .map(drop)?)
    }

    pub async fn patch_status(&self, kind: Kind, key: &str, status: Value) -> Result<()> {
        Ok(self
            .cluster
            .merge_subresource::<Value>(
                kind,
                &key.into(),
                Subresource::Status,
                &json!({"status": status}),
            )
            .await
            .map(drop)?)
    }

    pub async fn annotate(
        &self,
        kind: Kind,
        key: &str,
        name: &str,
        value: Option<&str>,
    ) -> Result<()> {
        self.patch(
            kind,
            key,
            json!({"metadata": {"annotations": {name: value}}}),
        )
        .await
    }

    pub async fn get(&self, kind: Kind, key: &str) -> Result<Value> {
        self.cluster
            .get(kind, &key.into())
            .await?
            .with_context(|| format!("there is no {} {key}", kind.name))
    }

    /// The body of the answer to a GET of `path`.
    pub async fn read(&self, path: &str) -> Result<String> {
        Ok(self
            .client
            .request_text(http::Request::get(path).body(Vec::new())?)
            .await?)
    }

    /// The objects at a collection's path, such as `/api/v1/pods`.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list: Value = serde_json::from_str(&self.read(path).await?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub async fn delete(&self, kind: Kind, key: &str) -> Result<()> {
        let object = self.get(kind, key).await?;
        Ok(self
            .cluster
            .delete(kind, &key.into(), text(&object["metadata"]["uid"]))
            .await?)
    }

    /// Waits until the object exists and satisfies `holds`.
    pub async fn until(
        &self,
        kind: Kind,
        key: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{} {key} {what}", kind.name), async || {
            let mut object = self.get(kind, key).await?;
            object["metadata"]["managedFields"].take();
            ensure!(holds(&object), "it is {object}");
            Ok(object)
        })
        .await
    }

    pub async fn until_exists(&self, kind: Kind, key: &str) -> Result<Value> {
        self.until(kind, key, "exists", |_| true).await
    }

    /// Waits until `Ready` gives `reason` for the current generation.
    pub async fn until_reason(&self, kind: Kind, key: &str, reason: &str) -> Result<Value> {
        self.until(kind, key, &format!("gives the reason {reason}"), |object| {
            let observed = &object["status"]["observedGeneration"];
            condition(object, "Ready")["reason"] == reason
                && (observed.is_null() || *observed == object["metadata"]["generation"])
        })
        .await
    }

    pub async fn until_gone(&self, kind: Kind, key: &str) -> Result<()> {
        eventually(&format!("{} {key} is gone", kind.name), async || {
            self.ensure_absent(kind, key).await
        })
        .await
    }

    pub async fn ensure_absent(&self, kind: Kind, key: &str) -> Result<()> {
        let object = self.cluster.get::<Value>(kind, &key.into()).await?;
        object.map_or(Ok(()), |object| {
            Err(anyhow::anyhow!(
                "{key} exists, with the status {}",
                object["status"]
            ))
        })
    }

    /// Waits for the Events with `reason` in a namespace.
    pub async fn until_events(&self, namespace: &str, reason: &str) -> Result<Vec<Value>> {
        eventually(&format!("there is an Event {reason}"), async || {
            let events = self
                .list(&format!(
                    "/api/v1/namespaces/{namespace}/events?fieldSelector=reason={reason}"
                ))
                .await?;
            ensure!(!events.is_empty(), "there is none");
            Ok(events)
        })
        .await
    }
}

/// The status condition `name`, or null.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

/// The string in `value`, or an empty string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
