//! Lazy callers, each with a Service and a pod, and heard already.

use std::{net::Ipv4Addr, process::Command};

use anyhow::Result;
use e2e::{
    ControlPlane, Release, ThirdParty,
    scenarios::virtualservice::{self, configure_mesh},
};
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};

use super::Fleet;
use crate::load;

pub struct VirtualService;

impl VirtualService {
    pub const LOG_PORT: u16 = 29090;
}

impl Fleet for VirtualService {
    const CHART: &str = "virtualservice";
    const KIND: Kind = virtualservice::RECORD;
    const BATCH_WINDOW: f64 = 100.0;

    async fn install(plane: &ControlPlane, _: usize) -> Result<(Self, Release)> {
        ThirdParty::ISTIO.install(&plane.api).await?;
        configure_mesh(&plane.api, json!({})).await?;
        Ok((
            Self,
            Release::install(plane, Self::CHART, virtualservice::values()).await?,
        ))
    }

    fn adjust(&self, command: &mut Command, ip: Ipv4Addr) {
        command.arg(format!("--access-log-address={ip}:{}", Self::LOG_PORT));
    }

    fn objects(key: &Key) -> Vec<(Kind, Value)> {
        let mut pod = load::pod(key);
        let mut service = load::service(key);
        pod.1["metadata"]["labels"]["security.istio.io/tlsMode"] = "istio".into();
        service.1["metadata"]["annotations"]["lazy-xds"] = "true".into();
        vec![(Self::KIND, virtualservice::heard()), pod, service]
    }

    fn change(round: usize) -> (Kind, Value) {
        let Key { namespace, name } = load::key(500 + round);
        let annotations = json!({"quintet.dev/dependencies": format!("{name}.{namespace}")});
        (
            kinds::SERVICE,
            json!({"metadata": {"annotations": annotations}}),
        )
    }

    fn is_done(record: &Value) -> bool {
        record["status"]["state"] == "Restricted"
    }
}
