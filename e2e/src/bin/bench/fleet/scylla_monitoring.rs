//! Stacks with every dashboard, and so with the largest children.

use anyhow::Result;
use e2e::{
    ControlPlane, Release, ThirdParty,
    scenarios::scylla_monitoring::{MONITORING, is_built, values},
};
use quintet::meta::{Key, Kind};
use serde_json::{Value, json};

use super::Fleet;

pub struct ScyllaMonitoring;

impl Fleet for ScyllaMonitoring {
    const CHART: &str = "scylla-monitoring";
    const KIND: Kind = MONITORING;
    const SIZE: usize = 100;

    async fn install(plane: &ControlPlane, _: usize) -> Result<(Self, Release)> {
        ThirdParty::PROMETHEUS_OPERATOR.install(&plane.api).await?;
        Ok((Self, Release::install(plane, Self::CHART, values()).await?))
    }

    fn objects(key: &Key) -> Vec<(Kind, Value)> {
        let selector = json!({"matchLabels": {"scylla/cluster": key.name}});
        // scylla-operator panics without these.
        let components = json!({"prometheus": {}, "grafana": {}});
        let spec =
            json!({"type": "Platform", "endpointsSelector": selector, "components": components});
        vec![(MONITORING, json!({"spec": spec}))]
    }

    fn change(round: usize) -> (Kind, Value) {
        (
            MONITORING,
            json!({"spec": {"components": {"prometheus": {"retention": format!("{}d", round + 2)}}}}),
        )
    }

    fn is_done(monitoring: &Value) -> bool {
        is_built(monitoring)
    }
}
