//! Grafana's configuration files.

use std::collections::BTreeMap;

use quintet::outcome::{CommonReason, Error, Result};
use serde_json::{Value, json};

use crate::{
    api::Reason,
    model::{Datasource, Stack, Volume},
    plan::dashboards::Folder,
};

/// Where the provisioning files are mounted.
pub const PROVISIONING: &str = "/var/run/configmaps/grafana-provisioning";
/// The folders below [`PROVISIONING`]. Grafana logs an error for each one that is missing.
pub const PROVISIONED: [&str; 6] = [
    "access-control",
    "alerting",
    "dashboards",
    "datasources",
    "notifiers",
    "plugins",
];
/// The environment variable for a bearer token that cannot be read from a file.
pub const TOKEN_VARIABLE: &str = "PROMETHEUS_BEARER_TOKEN";
const DASHBOARDS: &str = "/var/run/dashboards";

/// What is in the Secrets and ConfigMaps that Grafana mounts.
#[derive(Default)]
pub struct Mounted {
    /// A hash of all that Grafana reads from them.
    pub hash: String,
    /// The result of [`needs_variable`].
    pub token_has_dollar: bool,
}

/// Whether the `token` from `secret` must reach Grafana through a variable. Grafana expands a `$` in
/// what it reads from a file, but not in a variable's value. It does not trim that value either, so
/// this fails if the token would need both.
pub fn needs_variable(token: &[u8], secret: &str) -> Result<bool> {
    let has_dollar = token.contains(&b'$');
    if has_dollar && token != token.trim_ascii() {
        let why = format!(
            "the token in Secret {secret} has a $, so it must not start or end in a space or line break"
        );
        return Err(Error::wait(Reason::InvalidToken, why));
    }
    Ok(has_dollar)
}

/// Where a folder of dashboards is mounted.
pub fn path_of(folder: &Folder) -> String {
    format!("{DASHBOARDS}/scylladb/{}", folder.name)
}

/// `grafana.ini`, which has no text of a user's in it. By default, Grafana would serve its metrics
/// without a login, and report its use to its makers.
pub fn ini(stack: &Stack, first: &Folder) -> String {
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

/// The provisioning files, by their names.
pub fn provisioning(
    stack: &Stack,
    source: &Datasource,
    mounted: &Mounted,
) -> Result<BTreeMap<String, String>> {
    let options = json!({"path": DASHBOARDS, "foldersFromFilesStructure": true});
    let provider = json!({"name": "dashboards", "type": "file", "updateIntervalSeconds": 30, "options": options});
    let datasource = datasource(stack, source, mounted);

    let mut files = BTreeMap::from(PROVISIONED.map(|name| (format!("{name}.yaml"), String::new())));
    files.insert(
        "dashboards.yaml".into(),
        yaml(&json!({"apiVersion": 1, "providers": [provider]}))?,
    );
    files.insert(
        "datasources.yaml".into(),
        yaml(&json!({"apiVersion": 1, "datasources": [datasource]}))?,
    );
    Ok(files)
}

/// The datasource. Its credentials are references to mounted files, and never appear in the ConfigMap.
fn datasource(stack: &Stack, source: &Datasource, mounted: &Mounted) -> Value {
    // If Grafana assumed a shorter scrape interval than Prometheus has, rate panels would be empty.
    let mut options = json!({"timeInterval": format!("{}s", stack.scrape_seconds), "tlsSkipVerify": source.skip_verify});
    let mut secure = json!({});
    for mount in stack.mounts() {
        let files: Vec<String> = mount
            .keys
            .iter()
            .map(|key| format!("$__file{{{}/{key}}}", mount.folder()))
            .collect();
        match (mount.volume, files.as_slice()) {
            (Volume::PrometheusServingCa, [bundle]) => {
                options["tlsAuthWithCACert"] = true.into();
                secure["tlsCACert"] = json!(bundle);
            }
            (Volume::PrometheusClientCerts, [certificate, key]) => {
                options["tlsAuth"] = true.into();
                secure["tlsClientCert"] = json!(certificate);
                secure["tlsClientKey"] = json!(key);
            }
            (Volume::PrometheusBearerToken, [file]) => {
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

fn yaml(value: &Value) -> Result<String> {
    serde_yaml::to_string(value)
        .map_err(|error| Error::caused_by(CommonReason::EncodingFailed, &error))
}
