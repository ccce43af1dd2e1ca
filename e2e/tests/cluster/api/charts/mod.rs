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

use crate::runner::{Need, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_renders_the_same_from_its_package_and_beside_the_others,
        a_wrong_value_is_refused_by_name,
        values_that_cannot_work_are_refused_by_their_chart,
        the_steps_in_the_notes_work_as_printed.slow(),
        policies_open_each_port_to_its_own_callers_alone,
        values_reach_every_pod_and_the_server_accepts_them,
        crds_are_kept_explained_and_optional,
        a_plain_template_has_no_hook,
        pods_are_restricted_but_for_the_listed_exceptions,
        no_rule_has_a_wildcard_and_a_confined_release_writes_nowhere_else,
        admin_edit_and_view_cover_quintets_kinds.slow(),
        promtool_sees_each_alert_of_a_stack_fire_and_stay_quiet
            .needs(Need::Program("promtool"))
            .slow(),
    ]
}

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
