//! The probes that a pod must still pass before Kubernetes would call it ready.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1, apimachinery::pkg::util::intstr::IntOrString};
use quintet::cache::Projection;
use serde::Deserialize;

use super::ports::{ContainerPorts, running_containers};

/// What is cached of a pod. It is `None` while the containers are not all running, or if only the
/// kubelet can run their probes.
#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::Pod")]
pub struct StartingPod(pub Option<PodProbes>);

impl Projection for StartingPod {}

/// A pod's address, and the probes that it has not passed yet.
#[derive(Clone, Debug, PartialEq)]
pub struct PodProbes {
    ip: IpAddr,
    ports: ContainerPorts,
    pub startup: Vec<Probe>,
    pub readiness: Vec<Probe>,
}

/// One probe, with its port and its initial delay resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub action: Action,
    pub port: u16,
    pub not_before: Timestamp,
    pub successes: i32,
    pub timeout: Duration,
}

/// How a probe reaches the container.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Tcp,
    Http {
        tls: bool,
        path: String,
        headers: Vec<(String, String)>,
    },
    Grpc {
        service: String,
    },
}

impl From<v1::Pod> for StartingPod {
    fn from(pod: v1::Pod) -> Self {
        Self(PodProbes::of(&pod))
    }
}

impl PodProbes {
    fn of(pod: &v1::Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let status = pod.status.as_ref()?;
        if pod.metadata.deletion_timestamp.is_some()
            || spec
                .readiness_gates
                .as_ref()
                .is_some_and(|gates| !gates.is_empty())
        {
            return None;
        }
        let ip = status.pod_ip.as_ref()?.parse().ok()?;
        let mut list = Self {
            ip,
            ports: ContainerPorts::of(spec),
            startup: Vec::new(),
            readiness: Vec::new(),
        };
        for container in running_containers(spec) {
            let mut statuses = status
                .container_statuses
                .iter()
                .chain(&status.init_container_statuses)
                .flatten();
            let state = statuses.find(|state| state.name == container.name)?;
            let since = state
                .state
                .as_ref()?
                .running
                .as_ref()?
                .started_at
                .as_ref()?
                .0;
            if let Some(probe) = &container.startup_probe
                && state.started != Some(true)
            {
                list.startup.push(Probe::of(probe, &list.ports, since)?);
            }
            if let Some(probe) = &container.readiness_probe
                && !state.ready
            {
                list.readiness.push(Probe::of(probe, &list.ports, since)?);
            }
        }
        Some(list)
    }

    /// Where the pod serves a Service's target port.
    pub fn address(&self, target: &IntOrString) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.ip, self.ports.number(target)?))
    }
}

impl Probe {
    fn of(probe: &v1::Probe, ports: &ContainerPorts, running_since: Timestamp) -> Option<Self> {
        let is_other_host =
            |host: &Option<String>| host.as_ref().is_some_and(|host| !host.is_empty());
        let (action, port) = if let Some(get) = &probe.http_get {
            if is_other_host(&get.host) {
                return None;
            }
            let headers = get
                .http_headers
                .iter()
                .flatten()
                .map(|header| (header.name.clone(), header.value.clone()))
                .collect();
            let path = format!(
                "/{}",
                get.path
                    .as_deref()
                    .unwrap_or_default()
                    .trim_start_matches('/')
            );
            (
                Action::Http {
                    tls: get.scheme.as_deref() == Some("HTTPS"),
                    path,
                    headers,
                },
                get.port.clone(),
            )
        } else if let Some(tcp) = &probe.tcp_socket {
            if is_other_host(&tcp.host) {
                return None;
            }
            (Action::Tcp, tcp.port.clone())
        } else {
            let grpc = probe.grpc.as_ref()?;
            (
                Action::Grpc {
                    service: grpc.service.clone().unwrap_or_default(),
                },
                IntOrString::Int(grpc.port),
            )
        };
        let seconds = |value: Option<i32>| {
            Duration::from_secs(value.unwrap_or_default().try_into().unwrap_or_default())
        };
        Some(Self {
            action,
            port: ports.number(&port)?,
            not_before: running_since
                .checked_add(seconds(probe.initial_delay_seconds))
                .ok()?,
            successes: probe.success_threshold.unwrap_or(1).max(1),
            timeout: seconds(probe.timeout_seconds).max(Duration::from_secs(1)),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn probes(edit: impl FnOnce(&mut Value)) -> Option<PodProbes> {
        let running = |name| {
            json!({"name": name, "ready": false, "image": "", "imageID": "", "restartCount": 0,
                   "state": {"running": {"startedAt": "1970-01-01T00:00:10Z"}}})
        };
        let mut pod = json!({
            "metadata": {},
            "spec": {
                "initContainers": [
                    {"name": "migrate"},
                    {"name": "proxy", "restartPolicy": "Always", "readinessProbe": {"grpc": {"port": 9000}}},
                ],
                "containers": [{
                    "name": "app", "ports": [{"name": "web", "containerPort": 8080}],
                    "startupProbe": {"tcpSocket": {"port": "web"}},
                    "readinessProbe": {"httpGet": {"port": "web"}, "initialDelaySeconds": 5, "successThreshold": 2},
                }],
            },
            "status": {"podIP": "192.0.2.1", "containerStatuses": [running("app")], "initContainerStatuses": [running("proxy")]},
        });
        edit(&mut pod);
        serde_json::from_value::<StartingPod>(pod).unwrap().0
    }

    #[test]
    fn every_containers_probes_count_with_their_own_delay_and_threshold() {
        let list = probes(|_| {}).unwrap();
        let summary = |probe: &Probe| (probe.port, probe.not_before.as_second(), probe.successes);
        assert_eq!(
            list.startup.iter().map(summary).collect::<Vec<_>>(),
            [(8080, 10, 1)]
        );
        assert_eq!(
            list.readiness.iter().map(summary).collect::<Vec<_>>(),
            [(8080, 15, 2), (9000, 10, 1)]
        );
        assert_eq!(
            list.address(&IntOrString::String("web".into())),
            Some(([192, 0, 2, 1], 8080).into())
        );
    }

    #[test]
    fn what_only_the_kubelet_can_judge_is_left_to_it() {
        let exec = json!({"exec": {"command": ["true"]}});
        let set = |pod: &mut Value, path: &str, value: &Value| {
            let (parent, name) = path.rsplit_once('/').unwrap();
            pod.pointer_mut(parent).unwrap()[name] = value.clone();
        };
        for (path, value) in [
            ("/spec/containers/0/readinessProbe", &exec),
            ("/spec/containers/0/startupProbe", &exec),
            (
                "/spec/containers/0/readinessProbe/httpGet/host",
                &json!("elsewhere"),
            ),
            (
                "/spec/containers/0/startupProbe/tcpSocket/host",
                &json!("elsewhere"),
            ),
            ("/spec/readinessGates", &json!([{"conditionType": "lb"}])),
            (
                "/status/initContainerStatuses/0/state",
                &json!({"waiting": {}}),
            ),
            (
                "/metadata/deletionTimestamp",
                &json!("1970-01-01T00:00:11Z"),
            ),
        ] {
            assert_eq!(probes(|pod| set(pod, path, value)), None, "{path}");
        }
        let started = probes(|pod| {
            set(pod, "/spec/containers/0/startupProbe", &exec);
            set(pod, "/status/containerStatuses/0/started", &json!(true));
        });
        assert!(started.unwrap().startup.is_empty());
    }
}
