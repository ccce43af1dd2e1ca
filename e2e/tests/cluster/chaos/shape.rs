//! An object without what differs between two clean runs.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Result, bail};
use quintet::meta::{Kind, json, kinds};
use regex::Regex;
use serde_json::Value;

use super::recorder::Shapes;

/// These count or hash what came before, or are assigned by the server.
const INCIDENTAL: [&str; 8] = [
    "resourceVersion",
    "managedFields",
    "generation",
    "observedGeneration",
    "clusterIP",
    "clusterIPs",
    "quintet.dev/applied-hash",
    "deployment.kubernetes.io/revision",
];
const LONG: usize = 2048;

/// Times, UIDs and the addresses of Services.
static ASSIGNED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|10\.96\.\d+\.\d+",
    )
    .ok()
});

pub fn of(kind: Kind, object: &Value, random: &[&str]) -> Value {
    let mut shape = object.clone();
    if let Some(members) = shape.as_object_mut() {
        // Lists leave out the first two. A Deployment's status is Kubernetes' own.
        members.retain(|name, _| {
            !["apiVersion", "kind"].contains(&&**name)
                && (name != "status" || kind != kinds::DEPLOYMENT)
        });
    }
    if kind == kinds::SECRET {
        shape["data"]
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = "*".into());
    }
    mask(&mut shape, random);
    shape
}

fn mask(value: &mut Value, random: &[&str]) {
    match value {
        Value::Object(members) => {
            members.retain(|name, _| !INCIDENTAL.contains(&&**name) && !random.contains(&&**name));
            members.values_mut().for_each(|member| mask(member, random));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, random)),
        Value::String(text) if text.len() > LONG => *text = quintet::meta::sha256(&text),
        Value::String(text) if text.starts_with("{\"") => {
            *value =
                serde_json::from_str(text).unwrap_or_else(|_| quintet::meta::sha256(text).into());
            mask(value, random);
        }
        Value::String(text) => ASSIGNED
            .iter()
            .for_each(|pattern| *text = pattern.replace_all(text, "*").into()),
        _ => {}
    }
}

pub fn ensure_same(actual: &Shapes, clean: &Shapes) -> Result<()> {
    for name in actual.keys().chain(clean.keys()).collect::<BTreeSet<_>>() {
        match (actual.get(name), clean.get(name)) {
            (Some(actual), Some(clean)) if actual == clean => {}
            (Some(actual), Some(clean)) => {
                let [has, lacks] = [(clean, actual), (actual, clean)]
                    .map(|(a, b)| json::merge_patch(a, b).unwrap_or_default());
                bail!("{name} has {has}, where the clean run has {lacks}")
            }
            (Some(_), None) => bail!("{name} is not in the clean run"),
            _ => bail!("{name} is missing"),
        }
    }
    Ok(())
}
