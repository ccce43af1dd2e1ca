//! Grafana's Deployment.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            Capabilities, ConfigMapVolumeSource, Container, ContainerPort, EmptyDirVolumeSource,
            EnvVar, EnvVarSource, HTTPGetAction, KeyToPath, PodSecurityContext, PodSpec,
            PodTemplateSpec, Probe, SeccompProfile, SecretKeySelector, SecretVolumeSource,
            SecurityContext, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use quintet::meta::kinds;

use super::{
    common::affinity,
    grafana_config::{Mounted, PROVISIONED, PROVISIONING, TOKEN_VARIABLE, path_of},
    selectors::{labels, pod_labels, port, selector},
};
use crate::{
    model::{Component, Settings, Stack},
    plan::dashboards::Folder,
};

const GRAFANA: Component = Component::Grafana;
/// The user and the group in Grafana's image.
const USER: i64 = 472;
/// Where `grafana.ini` is mounted.
const CONFIGS: &str = "/var/run/configmaps/grafana-configs";

/// The Deployment. A change of `inputs_hash` restarts its pod.
pub fn deployment(
    stack: &Stack,
    settings: &Settings,
    folders: &[Folder],
    mounted: &Mounted,
    inputs_hash: &str,
) -> Deployment {
    let (volumes, mounts) = volumes(stack, folders).into_iter().unzip();
    let placement = stack.grafana.placement.as_ref();
    let pod = PodSpec {
        service_account_name: Some(stack.name("grafana")),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: Some(USER),
            run_as_group: Some(USER),
            fs_group: Some(USER),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..PodSecurityContext::default()
        }),
        affinity: placement.map(affinity),
        tolerations: placement.and_then(|placement| placement.tolerations.clone()),
        containers: vec![container(stack, settings, mounted, mounts)],
        volumes: Some(volumes),
        ..PodSpec::default()
    };
    let metadata = ObjectMeta {
        labels: Some(pod_labels(stack, GRAFANA)),
        annotations: Some(labels(&[(
            "scylla-operator.scylladb.com/inputs-hash",
            inputs_hash,
        )])),
        ..ObjectMeta::default()
    };
    let spec = DeploymentSpec {
        selector: selector(stack, GRAFANA),
        template: PodTemplateSpec {
            metadata: Some(metadata),
            spec: Some(pod),
        },
        ..DeploymentSpec::default()
    };
    Deployment {
        spec: Some(spec),
        ..Deployment::default()
    }
}

fn container(
    stack: &Stack,
    settings: &Settings,
    mounted: &Mounted,
    mounts: Vec<VolumeMount>,
) -> Container {
    let config = format!("--config={CONFIGS}/grafana.ini");
    let command = [
        "grafana",
        "server",
        "--packaging=docker",
        "--homepath=/usr/share/grafana",
        &config,
    ];
    let health = Probe {
        http_get: Some(HTTPGetAction {
            scheme: Some("HTTPS".into()),
            port: IntOrString::String("grafana".into()),
            path: Some("/api/health".into()),
            ..HTTPGetAction::default()
        }),
        timeout_seconds: Some(5),
        ..Probe::default()
    };
    Container {
        name: "grafana".into(),
        image: Some(settings.grafana_image.clone()),
        command: Some(command.map(Into::into).into()),
        env: Some(environment(stack, mounted)),
        ports: Some(vec![ContainerPort {
            name: Some("grafana".into()),
            container_port: port(GRAFANA),
            ..ContainerPort::default()
        }]),
        readiness_probe: Some(health.clone()),
        liveness_probe: Some(Probe {
            period_seconds: Some(30),
            failure_threshold: Some(10),
            ..health
        }),
        resources: stack.grafana.resources.clone(),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities {
                add: None,
                drop: Some(vec!["ALL".into()]),
            }),
            ..SecurityContext::default()
        }),
        volume_mounts: Some(mounts),
        ..Container::default()
    }
}

fn environment(stack: &Stack, mounted: &Mounted) -> Vec<EnvVar> {
    // The image sets these variables, and unless they are empty they override `grafana.ini`.
    let paths = ["CONFIG", "DATA", "HOME", "LOGS", "PLUGINS", "PROVISIONING"];
    let mut variables = Vec::from(paths.map(|path| EnvVar {
        name: format!("GF_PATHS_{path}"),
        ..EnvVar::default()
    }));

    if mounted.token_has_dollar
        && let Some(datasource) = &stack.datasource
        && let Some(token) = &datasource.token
    {
        let secret = SecretKeySelector {
            name: token.name.clone(),
            key: token.key.clone(),
            optional: None,
        };
        variables.push(EnvVar {
            name: TOKEN_VARIABLE.into(),
            value: None,
            value_from: Some(EnvVarSource {
                secret_key_ref: Some(secret),
                ..EnvVarSource::default()
            }),
        });
    }
    variables
}

/// Each volume of the pod, with its mount in the container.
fn volumes(stack: &Stack, folders: &[Folder]) -> Vec<(Volume, VolumeMount)> {
    let files = PROVISIONED.map(|name| KeyToPath {
        key: format!("{name}.yaml"),
        path: format!("{name}/{name}.yaml"),
        mode: None,
    });
    // It has no size limit, because Grafana downloads plugins into it and a full one evicts the pod.
    let storage = Volume {
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Volume::default()
    };
    let mut volumes = vec![
        mount(
            "grafana-configs",
            CONFIGS,
            from_config_map(stack.name("grafana-configs"), None),
        ),
        mount(
            "grafana-provisioning",
            PROVISIONING,
            from_config_map(stack.name("grafana-provisioning"), Some(files.into())),
        ),
        mount("grafana-storage", "/var/lib/grafana", storage),
    ];
    for folder in folders {
        volumes.push(mount(
            folder.name,
            &path_of(folder),
            from_config_map(folder.config_map_name(stack), None),
        ));
    }
    for wanted in stack.mounts() {
        let source = match wanted.kind() {
            kinds::SECRET => from_secret(wanted.object.clone()),
            _ => from_config_map(wanted.object.clone(), None),
        };
        volumes.push(mount(wanted.volume.into(), &wanted.folder(), source));
    }
    volumes
}

fn mount(name: &str, path: &str, source: Volume) -> (Volume, VolumeMount) {
    (
        Volume {
            name: name.into(),
            ..source
        },
        VolumeMount {
            name: name.into(),
            mount_path: path.into(),
            ..VolumeMount::default()
        },
    )
}

fn from_config_map(name: String, items: Option<Vec<KeyToPath>>) -> Volume {
    Volume {
        config_map: Some(ConfigMapVolumeSource {
            name,
            items,
            ..ConfigMapVolumeSource::default()
        }),
        ..Volume::default()
    }
}

fn from_secret(name: String) -> Volume {
    Volume {
        secret: Some(SecretVolumeSource {
            secret_name: Some(name),
            ..SecretVolumeSource::default()
        }),
        ..Volume::default()
    }
}
