//! The Grafana side.

use quintet::{Error, Result, json::sha256, kinds};
use serde_json::{Value, json};

use super::{Side, Wanted, dashboard, prometheus::SCRAPE_INTERVAL, scheduling};
use crate::stack::{Mount, Settings, Stack};

const PORT: u16 = 3000;
const USER: u32 = 472;
const SIDE: Side = Side::Grafana;
const CONFIGS: &str = "/var/run/configmaps/grafana-configs";
const PROVISIONING: &str = "/var/run/configmaps/grafana-provisioning";
const DASHBOARDS: &str = "/var/run/dashboards";

/// `mounted` is a hash of what the stack's mounts hold.
pub fn render(stack: &Stack, settings: &Settings, mounted: &str) -> Result<Vec<Wanted>> {
    let config_map = |part, data: &Value| SIDE.child(stack, kinds::CONFIG_MAP, stack.name(part), json!({"data": data}));
    let providers = json!([{"name": "dashboards", "type": "file", "options": {"path": DASHBOARDS}}]);
    let configs = json!({"grafana.ini": ini(stack)});
    let provisioning = json!({
        "dashboards.yaml": yaml(&json!({"apiVersion": 1, "providers": providers}))?,
        "datasources.yaml": yaml(&json!({"apiVersion": 1, "datasources": [datasource(stack)]}))?,
    });
    // Dashboards are left out: Grafana reloads them by itself.
    let inputs = sha256(json!([configs, provisioning, mounted]).to_string());
    let service = json!({"spec": {"selector": pod_labels(stack), "ports": [{"port": PORT, "targetPort": "grafana"}]}});
    let mut children = vec![
        SIDE.namesake(stack, kinds::SERVICE_ACCOUNT, json!({"automountServiceAccountToken": false})),
        config_map("grafana-configs", &configs),
        config_map("grafana-provisioning", &provisioning),
        config_map("grafana-dashboards", &json!({"overview.json": dashboard::overview(&stack.key).to_string()})),
        SIDE.namesake(stack, kinds::SERVICE, service),
        SIDE.namesake(stack, kinds::DEPLOYMENT, deployment(stack, settings, &inputs)),
    ];
    children.extend(SIDE.ingress(stack, stack.grafana.expose_options.as_ref(), PORT));
    Ok(children)
}

fn yaml(value: &Value) -> Result<String> {
    serde_yaml::to_string(value).map_err(|error| Error::caused_by("EncodingFailed", &error))
}

fn pod_labels(stack: &Stack) -> Value {
    json!({"scylla-operator.scylladb.com/deployment-name": stack.name("grafana")})
}

fn ini(stack: &Stack) -> String {
    let anonymous = stack.grafana.authentication.as_ref().and_then(|auth| auth.insecure_enable_anonymous_access);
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

[dashboards]
default_home_dashboard_path = {DASHBOARDS}/overview.json

[log]
mode = console
level = warn
"
    )
}

/// Credentials are references to mounted files, and never appear in the ConfigMap.
fn datasource(stack: &Stack) -> Value {
    let mut options = json!({"timeInterval": SCRAPE_INTERVAL, "tlsSkipVerify": stack.datasource.skip_verify});
    let mut secure = json!({});
    for mount in stack.mounts() {
        let files: Vec<String> = mount.keys.iter().map(|key| format!("$__file{{{}/{key}}}", mount.folder())).collect();
        match (mount.volume, files.as_slice()) {
            ("prometheus-serving-ca", [bundle]) => {
                options["tlsAuthWithCACert"] = true.into();
                secure["tlsCACert"] = json!(bundle);
            }
            ("prometheus-client-certs", [certificate, key]) => {
                options["tlsAuth"] = true.into();
                (secure["tlsClientCert"], secure["tlsClientKey"]) = (json!(certificate), json!(key));
            }
            ("prometheus-bearer-token", [token]) => {
                options["httpHeaderName1"] = "Authorization".into();
                secure["httpHeaderValue1"] = format!("Bearer {token}").into();
            }
            _ => {}
        }
    }
    json!({
        "name": "prometheus", "type": "prometheus", "access": "proxy", "isDefault": true, "editable": false,
        // Grafana would expand a single `$`.
        "url": stack.datasource.url.replace('$', "$$"),
        "jsonData": options,
        "secureJsonData": secure,
    })
}

/// Each volume, and where it is mounted.
fn volumes(stack: &Stack) -> (Vec<Value>, Vec<Value>) {
    let config_map = |part| json!({"configMap": {"name": stack.name(part)}});
    let mut provisioning = config_map("grafana-provisioning");
    provisioning["configMap"]["items"] = json!(
        ["dashboards", "datasources"]
            .map(|name| json!({"key": format!("{name}.yaml"), "path": format!("{name}/{name}.yaml")}))
    );
    let own = [
        ("grafana-configs", CONFIGS.to_owned(), config_map("grafana-configs")),
        ("grafana-provisioning", PROVISIONING.into(), provisioning),
        ("grafana-dashboards", DASHBOARDS.into(), config_map("grafana-dashboards")),
        ("grafana-storage", "/var/lib/grafana".into(), json!({"emptyDir": {}})),
    ];
    let source = |mount: &Mount| match mount.kind {
        kinds::SECRET => json!({"secret": {"secretName": mount.object}}),
        _ => json!({"configMap": {"name": mount.object}}),
    };
    let mounts = stack.mounts();
    let all = own.into_iter().chain(mounts.iter().map(|mount| (mount.volume, mount.folder(), source(mount))));
    all.map(|(name, path, mut volume)| {
        volume["name"] = name.into();
        (volume, json!({"name": name, "mountPath": path}))
    })
    .unzip()
}

fn deployment(stack: &Stack, settings: &Settings, inputs: &str) -> Value {
    let (affinity, tolerations) = scheduling(stack.grafana.placement.as_ref());
    let (volumes, mounts) = volumes(stack);
    let health = json!({"scheme": "HTTPS", "port": "grafana", "path": "/api/health"});
    let container = json!({
        "name": "grafana",
        "image": settings.grafana_image,
        "env": [
            {"name": "GF_PATHS_CONFIG", "value": format!("{CONFIGS}/grafana.ini")},
            {"name": "GF_PATHS_PROVISIONING", "value": PROVISIONING},
        ],
        "ports": [{"name": "grafana", "containerPort": PORT}],
        "readinessProbe": {"httpGet": health, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": health, "timeoutSeconds": 5, "periodSeconds": 30, "failureThreshold": 10},
        "resources": stack.grafana.resources,
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": mounts,
    });
    json!({"spec": {
        "replicas": 1,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::tests::stack;

    #[test]
    fn an_external_datasource_refers_to_mounted_files_and_keeps_its_dollars() {
        let auth = json!({"type": "BearerToken", "bearerTokenOptions": {"secretRef": {"name": "mine", "key": "jwt"}}});
        let given = json!({"url": "https://prometheus/$HOME", "prometheusOptions": {"auth": auth}});
        let stack =
            stack("main", &json!({"prometheus": {"mode": "External"}, "grafana": {"datasources": [given]}})).unwrap();
        let (source, (volumes, mounts)) = (datasource(&stack), volumes(&stack));
        assert_eq!(source["url"], "https://prometheus/$$HOME");
        let folder = "/var/run/secrets/prometheus-bearer-token";
        assert_eq!(source["secureJsonData"], json!({"httpHeaderValue1": format!("Bearer $__file{{{folder}/jwt}}")}));
        let place = mounts.iter().position(|mount| mount["mountPath"] == folder).unwrap();
        assert_eq!(volumes[place]["secret"]["secretName"], "mine");
    }
}
