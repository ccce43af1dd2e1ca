//! What is judged of each change to an object, however briefly it lasts.

use e2e::{condition, text};
use quintet::meta::{Kind, kinds};
use serde_json::Value;

/// What a change took away.
pub fn losses(kind: Kind, old: &Value, new: &Value) -> Vec<String> {
    let mut losses = Vec::new();
    let members = |path: &str| {
        old.pointer(path)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    };
    if kind == kinds::SECRET {
        let replaced = members("/data").filter(|(key, value)| new["data"][key] != **value);
        losses.extend(replaced.map(|(key, _)| format!("had its {key} replaced")));
    }
    let forgotten =
        members("/spec/callees").filter(|(callee, _)| new["spec"]["callees"][callee].is_null());
    losses.extend(forgotten.map(|(callee, _)| format!("forgot {callee}")));
    let hosts = |sidecar: &Value| {
        sidecar["spec"]["egress"][0]["hosts"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    losses.extend(
        hosts(old)
            .iter()
            .filter(|host| !hosts(new).contains(host))
            .map(|host| format!("dropped {host}")),
    );
    if kind == kinds::DEPLOYMENT {
        let [before, after] =
            [old, new].map(|object| object["spec"]["replicas"].as_u64().unwrap_or_default());
        losses.extend(
            (after + 1..=before)
                .take(100)
                .map(|count| format!("went below {count} replicas")),
        );
        losses.extend(
            (old["spec"]["template"] != new["spec"]["template"])
                .then(|| "restarted its pods".into()),
        );
    }
    let had_id = !text(&old["spec"]["replicaid"]).is_empty();
    losses.extend(
        (had_id && old["spec"]["replicaid"] != new["spec"]["replicaid"])
            .then(|| "changed its id".into()),
    );
    let [before, after] = [old, new].map(|object| text(&object["status"]["phase"]));
    losses.extend(
        (before != after && (before == "Healthy" || after == "Recreate"))
            .then(|| format!("turned {after}")),
    );
    losses
}

/// The rules of kstatus and of conditions that a write of status broke.
pub fn violations(kind: Kind, old: &Value, new: &Value) -> Vec<String> {
    let ready = condition(new, "Ready");
    let generation = &new["metadata"]["generation"];
    if old["status"] == new["status"] || ready.is_null() || kind == kinds::DEPLOYMENT {
        return Vec::new();
    }
    let holds = |name| condition(new, name)["status"] == "True";
    let observed = &new["status"]["observedGeneration"];
    let mut conditions = new["status"]["conditions"].as_array().into_iter().flatten();
    let is_backdated = |current: &Value| {
        let before = condition(old, text(&current["type"]));
        before["status"] == current["status"]
            && before["lastTransitionTime"] != current["lastTransitionTime"]
    };
    let rules = [
        // kcp's conditions have no room for it.
        (
            ready["observedGeneration"] == *generation || kind.name == "SyncTarget",
            "Ready is written for the current generation",
        ),
        (
            observed.is_null() || observed == generation,
            "the status is written for the current generation",
        ),
        (
            ["Ready", "Reconciling", "Stalled"]
                .into_iter()
                .filter(|name| holds(name))
                .count()
                < 2,
            "Ready, Reconciling and Stalled exclude each other",
        ),
        (
            holds("Ready") || !text(&ready["message"]).is_empty(),
            "what is not Ready says why",
        ),
        (
            !conditions.any(is_backdated),
            "a transition time moves only with its condition",
        ),
    ];
    rules
        .into_iter()
        .filter(|(holds, _)| !holds)
        .map(|(_, rule)| format!("{rule}, but {}", new["status"]))
        .collect()
}
