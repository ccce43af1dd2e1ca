//! The charts as text, and as an API server judges them.

pub mod monitoring;
mod network;
mod notes;
mod rights;
mod values;

use anyhow::Result;
use e2e::{
    chart::{WITH_HOOK, objects_in, template},
    scenarios::Chart,
};
pub use monitoring::*;
pub use network::*;
pub use notes::*;
pub use rights::*;
use serde_json::Value;
pub use values::*;

/// The manual's values, which switch on all that is optional.
fn everything(chart: Chart) -> Result<Value> {
    let example: serde_json::Map<_, _> =
        serde_yaml::from_str(include_str!("../../../../../examples/values.yaml"))?;
    let is_pinned = matches!(chart, Chart::CstorReplica);
    let mut values = chart.values("node");
    for (key, value) in example {
        if !(is_pinned && ["replicas", "topologySpreadConstraints"].contains(&&*key)) {
            values[key] = value;
        }
    }
    Ok(values)
}

/// What an install would make, with its hook.
async fn render(chart: Chart, values: &Value) -> Result<Vec<Value>> {
    objects_in(&template(&[WITH_HOOK, chart.name()], chart.name(), values).await?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn pods(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects
        .iter()
        .map(|object| &object["spec"]["template"])
        .filter(|template| template.is_object())
}
