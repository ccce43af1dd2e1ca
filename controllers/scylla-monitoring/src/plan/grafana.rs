//! The Grafana side.

use quintet::{
    meta::{Labels, kinds, sha256},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{Side, Wanted, access, scheduling};
use crate::{
    dashboards::{self, Folder},
    stack::{Datasource, Mount, Settings, Stack, TOKEN_VOLUME},
    surroundings::Surroundings,
};

const PORT: u16 = 3000;
const USER: u32 = 472;
const SIDE: Side = Side::Grafana;
const CONFIGS: &str = "/var/run/configmaps/grafana-configs";
const PROVISIONING: &str = "/var/run/configmaps/grafana-provisioning";
/// Grafana logs an error for each of these folders that is missing.
const PROVISIONED: [&str; 6] = [
    "access-control",
    "alerting",
    "dashboards",
    "datasources",
    "notifiers",
    "plugins",
];
const DASHBOARDS: &str = "/var/run/dashboards";
const TOKEN_VARIABLE: &str = "PROMETHEUS_BEARER_TOKEN";

/// What is in the stack's mounts.
#[derive(Default)]
pub struct Mounted {
    pub hash: String,
    /// Grafana expands variables in what it has read from a file, but not in a variable's value.
    pub token_has_dollar: bool,
}

/// Whether the `token` from `secret` must reach Grafana through a variable. Fails if it then could not be sent, as
/// Grafana trims what it reads from a file, but not a variable.
pub fn needs_variable(token: &[u8], secret: &str) -> Result<bool> {
    let has_dollar = token.contains(&b'$');
    if has_dollar && token != token.trim_ascii() {
        let why = format!(
            "the token in Secret {secret} has a $, so it must not start or end in a space or line break"
        );
        return Err(Error::wait("InvalidToken", why));
    }
    Ok(has_dollar)
}

pub fn plan(
    stack: &Stack,
    settings: &Settings,
    surroundings: &Surroundings,
    mounted: &Mounted,
) -> Result<Vec<Wanted>> {
    let folders = dashboards::folders(stack, surroundings.has_alternator);
    let mut children: Vec<Wanted> = folders
        .iter()
        .map(|folder| published(stack, folder))
        .collect();
    let Some(source) = &stack.datasource else {
        return Ok(children);
    };

    let config_map = |part, data: Value| Wanted {
        kind: kinds::CONFIG_MAP,
        name: stack.name(part),
        object: json!({"data": data}),
    };
    let options = json!({"path": DASHBOARDS, "foldersFromFilesStructure": true});
    let provider = json!({"name": "dashboards", "type": "file", "updateIntervalSeconds": 30, "options": options});
    let mut provisioning: Value = PROVISIONED
        .iter()
        .map(|name| (format!("{name}.yaml"), ""))
        .collect();
    provisioning["dashboards.yaml"] =
        yaml(&json!({"apiVersion": 1, "providers": [provider]}))?.into();
    let source = datasource(stack, source, mounted);
    provisioning["datasources.yaml"] =
        yaml(&json!({"apiVersion": 1, "datasources": [source]}))?.into();
    children.push(config_map(
        "grafana-configs",
        json!({"grafana.ini": ini(stack, &folders[0])}),
    ));
    children.push(config_map("grafana-provisioning", provisioning));
    let contents = children
        .iter()
        .map(|child| child.object["data"].to_string());
    let inputs = sha256(contents.chain([mounted.hash.clone()]).collect::<String>());

    let labels = pod_labels(stack);
    let service = json!({"spec": {"type": "ClusterIP", "selector": labels, "ports": [{"port": PORT, "targetPort": "grafana"}]}});
    children.extend(access::rights(stack, SIDE));
    children.extend([
        SIDE.namesake(
            stack,
            kinds::SERVICE_ACCOUNT,
            json!({"automountServiceAccountToken": false}),
        ),
        SIDE.namesake(stack, kinds::SERVICE, service),
        SIDE.namesake(
            stack,
            kinds::DEPLOYMENT,
            deployment(stack, settings, &folders, mounted, &inputs),
        ),
    ]);
    children.extend(SIDE.budget(stack, surroundings, &json!(labels), &labels));
    children.extend(SIDE.ingress(stack, stack.grafana.expose_options.as_ref(), PORT));
    Ok(children)
}

fn published(stack: &Stack, folder: &Folder) -> Wanted {
    // The label that the sidecar of Grafana's Helm chart looks for.
    let usual =
        || (!stack.has_grafana()).then(|| [("grafana_dashboard".into(), "1".into())].into());
    let metadata = json!({
        "labels": stack.grafana.dashboard_labels.clone().or_else(usual),
        "annotations": {"internal.scylla-operator.scylladb.com/dashboard-name": folder.name},
    });
    let data: Value = folder.files.iter().cloned().collect();
    Wanted {
        kind: kinds::CONFIG_MAP,
        name: config_map_of(stack, folder),
        object: json!({"metadata": metadata, "data": data}),
    }
}

fn config_map_of(stack: &Stack, folder: &Folder) -> String {
    stack.name(&format!("grafana-scylladb-dashboards-{}", folder.name))
}

fn path_of(folder: &Folder) -> String {
    format!("{DASHBOARDS}/scylladb/{}", folder.name)
}

fn yaml(value: &Value) -> Result<String> {
    serde_yaml::to_string(value).map_err(|error| Error::caused_by("EncodingFailed", &error))
}

/// The labels of Grafana's pods.
pub fn pod_labels(stack: &Stack) -> Labels {
    [(
        "scylla-operator.scylladb.com/deployment-name".into(),
        stack.name("grafana"),
    )]
    .into()
}

/// Nothing in it is a user's text. Left to itself, Grafana would serve its metrics without a login, and report its
/// use to its makers.
fn ini(stack: &Stack, first: &Folder) -> String {
    let home = format!("{}/{}", path_of(first), first.files[0].0);
    let anonymous = stack
        .grafana
        .authentication
        .as_ref()
        .and_then(|auth| auth.insecure_enable_anonymous_access);
    let anonymous = anonymous.unwrap_or(false);
    format!(
        "[server]
protocol = https
cert_file = /var/run/secrets/grafana-serving-certs/tls.crt
cert_key = /var/run/secrets/grafana-serving-certs/tls.key

[security]
admin_user = $__file{{/var/run/secrets/grafana-admin-credentials/username}}
admin_password = $__file{{/var/run/secrets/grafana-admin-credentials/password}}

[auth.anonymous]
enabled = {anonymous}

[metrics]
enabled = false

[analytics]
reporting_enabled = false

[dashboards]
default_home_dashboard_path = {home}

[log]
mode = console
level = error

[paths]
data = /var/lib/grafana
logs = /var/log/grafana
plugins = /var/lib/grafana/plugins
provisioning = {PROVISIONING}
"
    )
}

/// Credentials are references to mounted files, and never appear in the ConfigMap.
fn datasource(stack: &Stack, source: &Datasource, mounted: &Mounted) -> Value {
    // With a shorter interval than Prometheus has, rate panels would be empty.
    let mut options = json!({"timeInterval": format!("{}s", stack.scrape_seconds), "tlsSkipVerify": source.skip_verify});
    let mut secure = json!({});
    for mount in stack.mounts() {
        let files: Vec<String> = mount
            .keys
            .iter()
            .map(|key| format!("$__file{{{}/{key}}}", mount.folder()))
            .collect();
        match (mount.volume, files.as_slice()) {
            ("prometheus-serving-ca", [bundle]) => {
                options["tlsAuthWithCACert"] = true.into();
                secure["tlsCACert"] = json!(bundle);
            }
            ("prometheus-client-certs", [certificate, key]) => {
                options["tlsAuth"] = true.into();
                secure["tlsClientCert"] = json!(certificate);
                secure["tlsClientKey"] = json!(key);
            }
            (TOKEN_VOLUME, [file]) => {
                let token = if mounted.token_has_dollar {
                    &format!("${TOKEN_VARIABLE}")
                } else {
                    file
                };
                options["httpHeaderName1"] = "Authorization".into();
                secure["httpHeaderValue1"] = format!("Bearer {token}").into();
            }
            _ => {}
        }
    }
    json!({
        "name": "prometheus", "type": "prometheus", "access": "proxy", "isDefault": true, "editable": false,
        // Grafana would expand a single `$`.
        "url": source.url.replace('$', "$$"),
        "jsonData": options,
        "secureJsonData": secure,
    })
}

/// Each volume, and where it is mounted.
fn volumes(stack: &Stack, folders: &[Folder]) -> (Vec<Value>, Vec<Value>) {
    let config_map = |name| json!({"configMap": {"name": name}});
    let mut provisioning = config_map(stack.name("grafana-provisioning"));
    let item = |name| json!({"key": format!("{name}.yaml"), "path": format!("{name}/{name}.yaml")});
    provisioning["configMap"]["items"] = json!(PROVISIONED.map(item));
    let own = [
        (
            "grafana-configs",
            CONFIGS.to_owned(),
            config_map(stack.name("grafana-configs")),
        ),
        ("grafana-provisioning", PROVISIONING.into(), provisioning),
        // No size limit: Grafana downloads plugins into it, and a full one evicts the pod.
        (
            "grafana-storage",
            "/var/lib/grafana".into(),
            json!({"emptyDir": {}}),
        ),
    ];
    let own = own.into_iter().chain(
        folders
            .iter()
            .map(|it| (it.name, path_of(it), config_map(config_map_of(stack, it)))),
    );
    let source = |mount: &Mount| match mount.kind {
        kinds::SECRET => json!({"secret": {"secretName": mount.object}}),
        _ => json!({"configMap": {"name": mount.object}}),
    };
    let mounts = stack.mounts();
    let all = own.chain(
        mounts
            .iter()
            .map(|mount| (mount.volume, mount.folder(), source(mount))),
    );
    all.map(|(name, path, mut volume)| {
        volume["name"] = name.into();
        (volume, json!({"name": name, "mountPath": path}))
    })
    .unzip()
}

fn deployment(
    stack: &Stack,
    settings: &Settings,
    folders: &[Folder],
    mounted: &Mounted,
    inputs: &str,
) -> Value {
    let (affinity, tolerations) = scheduling(stack.grafana.placement.as_ref());
    let (volumes, mounts) = volumes(stack, folders);
    let token = stack
        .datasource
        .as_ref()
        .and_then(|source| source.token.as_ref())
        .filter(|_| mounted.token_has_dollar);
    let token =
        token.map(|token| json!({"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": token}}));
    // The image sets these, and they would override the ini.
    let paths = ["CONFIG", "DATA", "HOME", "LOGS", "PLUGINS", "PROVISIONING"]
        .map(|it| json!({"name": format!("GF_PATHS_{it}")}));
    let config = format!("--config={CONFIGS}/grafana.ini");
    let health = json!({"scheme": "HTTPS", "port": "grafana", "path": "/api/health"});
    let container = json!({
        "name": "grafana",
        "image": settings.grafana_image,
        "command": ["grafana", "server", "--packaging=docker", "--homepath=/usr/share/grafana", config],
        "env": paths.into_iter().chain(token).collect::<Vec<_>>(),
        "ports": [{"name": "grafana", "containerPort": PORT}],
        "readinessProbe": {"httpGet": health, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": health, "timeoutSeconds": 5, "periodSeconds": 30, "failureThreshold": 10},
        "resources": stack.grafana.resources,
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": mounts,
    });
    json!({"spec": {
        "selector": {"matchLabels": pod_labels(stack)},
        "template": {
            "metadata": {"labels": pod_labels(stack), "annotations": {"scylla-operator.scylladb.com/inputs-hash": inputs}},
            "spec": {
                "serviceAccountName": stack.name("grafana"),
                "securityContext": {
                    "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "affinity": affinity,
                "tolerations": tolerations,
                "containers": [container],
                "volumes": volumes,
            },
        },
    }})
}
