//! The children of the Grafana component.

use k8s_openapi::{
    api::core::v1::{ConfigMap, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use quintet::{
    meta::{kinds, sha256},
    outcome::Result,
};

use super::{
    access,
    common::{self, Wanted, config_map},
    grafana_config::{self, Mounted},
    grafana_pod,
    selectors::labels,
};
use crate::{
    model::{Component, NamespaceState, Settings, Stack},
    plan::dashboards::{self, Folder},
};

const GRAFANA: Component = Component::Grafana;

/// The dashboards' ConfigMaps and, unless it is disabled, a Grafana that shows them.
pub fn for_grafana(
    stack: &Stack,
    settings: &Settings,
    namespace: &NamespaceState,
    mounted: &Mounted,
) -> Result<Vec<Wanted>> {
    let folders = dashboards::folders(stack, namespace.has_alternator);
    let mut children: Vec<Wanted> = folders
        .iter()
        .map(|folder| dashboards_config_map(stack, folder))
        .collect();
    let Some(datasource) = &stack.datasource else {
        return Ok(children);
    };

    let ini = [(
        "grafana.ini".into(),
        grafana_config::ini(stack, &folders[0]),
    )]
    .into();
    let provisioning = grafana_config::provisioning(stack, datasource, mounted)?;
    for (part, data) in [
        ("grafana-configs", ini),
        ("grafana-provisioning", provisioning),
    ] {
        children.push(Wanted::new(
            kinds::CONFIG_MAP,
            stack.name(part),
            &config_map(data),
        ));
    }

    // The pod's template has a hash of all that Grafana reads, so that any change restarts it.
    let mut inputs: String = children
        .iter()
        .map(|child| child.object["data"].to_string())
        .collect();
    inputs += &mounted.hash;
    let deployment = grafana_pod::deployment(stack, settings, &folders, mounted, &sha256(inputs));
    let account = ServiceAccount {
        automount_service_account_token: Some(false),
        ..ServiceAccount::default()
    };

    children.extend(access::role_and_binding(stack, GRAFANA));
    children.extend([
        Wanted::of_component(stack, GRAFANA, kinds::SERVICE_ACCOUNT, &account),
        common::service(stack, GRAFANA),
        Wanted::of_component(stack, GRAFANA, kinds::DEPLOYMENT, &deployment),
    ]);
    children.extend(common::budget(stack, GRAFANA, namespace));
    children.extend(common::ingress(stack, GRAFANA));
    Ok(children)
}

fn dashboards_config_map(stack: &Stack, folder: &Folder) -> Wanted {
    let mut dashboard_labels = stack.grafana.dashboard_labels.clone();
    if dashboard_labels.is_none() && !stack.runs(GRAFANA) {
        // The sidecar of Grafana's Helm chart looks for this label.
        dashboard_labels = Some(labels(&[("grafana_dashboard", "1")]));
    }
    let metadata = ObjectMeta {
        labels: dashboard_labels,
        annotations: Some(labels(&[(
            "internal.scylla-operator.scylladb.com/dashboard-name",
            folder.name,
        )])),
        ..ObjectMeta::default()
    };
    let object = ConfigMap {
        metadata,
        ..config_map(folder.files.iter().cloned().collect())
    };
    Wanted::new(kinds::CONFIG_MAP, folder.config_map_name(stack), &object)
}
