//! How soon a first call reaches its Sidecar, while every caller logs calls that are known.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Result, ensure};
use e2e::{
    ControlPlane,
    envoy::{self, Stream},
    scenarios::virtualservice::SIDECAR,
};
use jiff::Timestamp;
use quintet::meta::{Key, kinds};
use serde_json::json;
use tokio::time::{Instant, interval};

use crate::{
    ROUNDS,
    fleet::{Fleet, Installed, VirtualService, until_quiet},
    latency::until_answered,
    load,
    process::{Usage, until_at_rest},
    row::{Row, percentile, real},
};

const SERVICES: usize = 5000;
const CALLERS: usize = 1000;
/// Envoy sends what it has once a second. One more than the target asks for allows for those in flight.
const ENTRIES_PER_MESSAGE: usize = 21;
const KNOWN_CALLEES: usize = 5;
const FIRST_CALLS: usize = 100;
/// The streams take turns in this many groups.
const TICKS_PER_SECOND: usize = 100;
const RECEIVED: &str = "virtualservice_log_entries_total";

pub async fn measure() -> Result<Vec<Row>> {
    let (plane, audit) = ControlPlane::audited().await?;
    let api = &plane.api;
    let installed = Installed::<VirtualService>::on(&plane, CALLERS).await?;
    load::make_namespaces(api).await?;
    load::create_all(api, (0..CALLERS).map(load::key), VirtualService::objects).await?;
    load::create_all(api, (CALLERS..SERVICES).map(load::key), |key| {
        vec![load::service(key), load::pod(key)]
    })
    .await?;
    for caller in 0..CALLERS {
        api.patch_status(
            kinds::POD,
            &load::key(caller).to_string(),
            json!({"podIP": address(caller)?}),
        )
        .await?;
    }
    let controller = installed.start(&plane, plane.address).await?;
    until_at_rest(&controller).await?;

    let receiver = format!("{}:{}", controller.ip, VirtualService::LOG_PORT);
    let mut callers = Vec::new();
    for caller in 0..CALLERS {
        let Key { namespace, name } = load::key(caller);
        let stream = Stream::of_logs_from(
            Some(address(caller)?.into()),
            &receiver,
            &format!("{name}.{namespace}"),
        );
        let known = message(
            (0..ENTRIES_PER_MESSAGE).map(|entry| CALLERS + caller * 3 + entry % KNOWN_CALLEES),
        );
        stream.send(&known);
        callers.push((stream, known));
    }
    until_quiet(&[&audit]).await?;

    let mut delays = Vec::new();
    let mut rates = Vec::new();
    let mut cores = Vec::new();
    for round in 0..ROUNDS {
        let mark = audit.position()?;
        let taken = controller.metric(RECEIVED, "").await?;
        let cpu = Usage::of(&controller.process)?.cpu;
        let started = Instant::now();
        let mut first_calls = Vec::new();
        let mut ticks = interval(Duration::from_secs(1) / u32::try_from(TICKS_PER_SECOND)?);
        // Two more seconds keep the load on until the last first call has been answered.
        for tick in 0..FIRST_CALLS * 10 + 2 * TICKS_PER_SECOND {
            ticks.tick().await;
            for (stream, known) in callers
                .iter()
                .skip(tick % TICKS_PER_SECOND)
                .step_by(TICKS_PER_SECOND)
            {
                stream.send(known);
            }
            if tick % 10 == 0 && tick < CALLERS {
                first_calls.push((load::key(tick).name, Timestamp::now()));
                callers[tick]
                    .0
                    .send(&message([SERVICES - 1 - round].into_iter()));
            }
        }
        ticks.tick().await;
        let seconds = started.elapsed().as_secs_f64();
        rates.push(real(controller.metric(RECEIVED, "").await? - taken) / seconds);
        cores.push((Usage::of(&controller.process)?.cpu - cpu) / seconds * 100.0);
        until_quiet(&[&audit]).await?;
        let writes = audit.since(mark)?;
        let sidecars = writes
            .iter()
            .filter(|write| write.object.resource == SIDECAR.plural);
        delays.push(percentile(
            &until_answered(&first_calls, sidecars, |write| write.answered)?,
            99,
        ));
    }
    ensure!(
        callers.iter().all(|(stream, _)| stream.is_open()),
        "a stream was ended"
    );
    Ok(vec![
        Row::new("virtualservice: log entry to Sidecar, p99", "ms", delays).at_most(1000.0),
        Row::new("virtualservice: entries taken meanwhile", "/s", rates).at_least(20_000.0),
        Row::new("virtualservice: share of a core meanwhile", "%", cores),
        Row::new(
            "virtualservice: peak memory meanwhile",
            "MiB",
            [Usage::of(&controller.process)?.peak],
        ),
    ])
}

fn address(caller: usize) -> Result<Ipv4Addr> {
    Ok(Ipv4Addr::from_bits(
        Ipv4Addr::new(127, 0, 1, 1).to_bits() + u32::try_from(caller)?,
    ))
}

fn message(callees: impl Iterator<Item = usize>) -> Vec<u8> {
    envoy::entries(
        &callees
            .map(load::key)
            .map(|key| format!("{}.{}", key.name, key.namespace))
            .collect::<Vec<_>>(),
    )
}
