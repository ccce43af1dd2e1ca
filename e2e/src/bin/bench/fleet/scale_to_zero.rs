//! Services that a real Prometheus finds idle, and that go to sleep behind one resolver.

use anyhow::Result;
use e2e::{
    ControlPlane, Daemon, Release, Replica, condition,
    scale_to_zero::{publish_resolvers, start_prometheus, start_resolver},
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web, private_name},
};
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Fleet;
use crate::{POD_ADDRESS, load, process::Usage, row::Row};

pub struct ScaleToZero {
    pub resolver: Replica,
    _prometheus: (Daemon, TempDir),
}

impl Fleet for ScaleToZero {
    const CHART: &str = "scale-to-zero";
    const KIND: Kind = ELASTI_SERVICE;

    async fn install(plane: &ControlPlane, _: usize) -> Result<(Self, Release)> {
        let (address, prometheus) = start_prometheus()?;
        let release =
            Release::install(plane, Self::CHART, json!({"prometheusAddress": address})).await?;
        let resolver = start_resolver(plane, &release, "a").await?;
        publish_resolvers(&plane.api, &[("a", POD_ADDRESS)]).await?;
        Ok((
            Self {
                resolver,
                _prometheus: prometheus,
            },
            release,
        ))
    }

    fn objects(key: &Key) -> Vec<(Kind, Value)> {
        let idle =
            json!({"type": "prometheus", "metadata": {"query": "vector(0)", "threshold": 1}});
        let spec = Web::new(&key.to_string()).spec(&idle);
        // What Kubernetes would publish for the private Service.
        let labels = json!({"kubernetes.io/service-name": private_name(&key.name), "quintet.dev/managed-by": Self::CHART});
        let slice = (
            kinds::ENDPOINT_SLICE,
            json!({"metadata": {"labels": labels}, "addressType": "IPv4"}),
        );
        vec![
            load::deployment(key, 1),
            load::service(key),
            slice,
            (ELASTI_SERVICE, json!({"spec": spec})),
        ]
    }

    fn change(round: usize) -> (Kind, Value) {
        (
            kinds::SERVICE,
            json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": 9000 + round}]}}),
        )
    }

    fn is_done(object: &Value) -> bool {
        condition(object, "Ready")["reason"] == "Asleep"
    }

    async fn extras(&self, _: &Replica) -> Result<Vec<Row>> {
        let what = format!("resolver: {} sleeping services, peak memory", Self::SIZE);
        Ok(vec![
            Row::new(what, "MiB", [Usage::of(&self.resolver.process)?.peak]).at_most(50.0),
        ])
    }
}
