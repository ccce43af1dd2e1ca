//! What the NetworkPolicies say. The tests' node does not enforce them.

use anyhow::Result;
use e2e::{ensure_eq, scenarios::Chart, text};
use serde_json::{Value, json};

use super::{of_kind, pods, render};

pub async fn policies_open_each_port_to_its_own_callers_alone() -> Result<()> {
    let [scrapers, callers, server] = ["scrapers", "callers", "server"]
        .map(|name| json!([{"podSelector": {"matchLabels": {"app": name}}}]));
    for chart in Chart::ALL {
        let mut values = chart.values("node");
        values["networkPolicy"] =
            json!({"enabled": true, "metricsFrom": scrapers, "egress": [{"to": server}]});
        if let Chart::ScaleToZero | Chart::VirtualService = chart {
            values["networkPolicy"]["trafficFrom"] = callers.clone();
        }
        let objects = render(chart, &values).await?;
        for pod in pods(&objects) {
            let mut ingress = vec![json!({"from": scrapers, "ports": [{"port": "admin"}]})];
            let mut egress = vec![json!({"to": server})];
            match (chart, text(&pod["spec"]["containers"][0]["name"])) {
                (Chart::VirtualService, "controller") => {
                    ingress.push(json!({"from": callers, "ports": [{"port": "grpc-als"}]}));
                }
                (_, "resolver") => {
                    let ports = json!([{"port": 10_000, "endPort": 29_999}, {"port": 8012}]);
                    ingress.push(json!({"from": callers, "ports": ports}));
                    egress.push(json!({"to": [{"namespaceSelector": {}}]}));
                }
                _ => {}
            }
            ensure_eq!(
                [
                    rules_for(pod, &objects, "ingress"),
                    rules_for(pod, &objects, "egress")
                ],
                [ingress, egress]
            );
        }
    }
    Ok(())
}

/// Policies add up. The release's own comes first.
fn rules_for(pod: &Value, objects: &[Value], direction: &str) -> Vec<Value> {
    let mut policies: Vec<&Value> = of_kind(objects, "NetworkPolicy").collect();
    policies.retain(|policy| {
        let mut wanted = policy["spec"]["podSelector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        wanted.all(|(name, value)| pod["metadata"]["labels"][name] == *value)
    });
    policies.sort_by_key(|policy| text(&policy["metadata"]["name"]));
    policies
        .iter()
        .filter_map(|policy| policy["spec"][direction].as_array())
        .flatten()
        .cloned()
        .collect()
}
