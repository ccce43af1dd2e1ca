//! Bad objects among good ones.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::{eventually, proxy::Action};
use quintet::meta::{Key, json};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    crds,
    env::{HUB, TestEnv},
    is_exhaustive, rng,
    scenario::{self, NAMESPACE, Scenario},
};

/// Copies of `base`, each with one value at an extreme.
pub fn mutations(base: &Value) -> Vec<Value> {
    fn paths(value: &Value, path: &str) -> Vec<String> {
        let inner: Vec<(String, &Value)> = match value {
            Value::Object(members) => members
                .iter()
                .map(|(name, inner)| (name.replace('/', "~1"), inner))
                .collect(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
            _ => Vec::new(),
        };
        inner
            .into_iter()
            .flat_map(|(step, inner)| paths(inner, &format!("{path}/{step}")))
            .chain([path.into()])
            .collect()
    }
    let mutants = |path: String| {
        let extremes = match base.pointer(&path) {
            Some(Value::Number(_)) => json!([0, -1, i32::MAX, i64::MAX, null]),
            Some(Value::String(_)) => {
                json!([
                    "",
                    "0",
                    "-1",
                    i64::MAX.to_string(),
                    "a".repeat(253),
                    "日本語 é\u{202e}",
                    null
                ])
            }
            Some(Value::Array(_)) => json!([[], [null], null]),
            _ => json!([{}, null]),
        };
        let with = |extreme: &Value| {
            let mut mutant = base.clone();
            *mutant.pointer_mut(&path)? = extreme.clone();
            Some(mutant)
        };
        extremes
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(with)
            .collect::<Vec<_>>()
    };
    paths(base, "")
        .into_iter()
        .filter(|path| path.matches('/').count() > 1)
        .flat_map(mutants)
        .collect()
}

fn key(name: &str) -> Key {
    Key::new(NAMESPACE, name)
}

async fn time_good_objects<S: Scenario>(env: &TestEnv<S>) -> Result<Duration> {
    let keys: Vec<Key> = (0..if is_exhaustive() { 100 } else { 10 })
        .map(|number| key(&format!("good-{number}")))
        .collect();
    let started = Instant::now();
    for key in &keys {
        scenario::create::<S>(&env.api, key, &Value::Null).await?;
    }
    for key in &keys {
        env.until_good(key).await?;
    }
    Ok(started.elapsed())
}

pub async fn bad_objects_cost_only_themselves<S: Scenario>() -> Result<()> {
    let alone = time_good_objects(&TestEnv::<S>::new().await?).await?;
    let env = TestEnv::<S>::new().await?;
    let api = &env.api;
    let [garbled, extreme, doomed] = ["garbled", "extreme", "doomed"].map(key);
    for key in [&garbled, &extreme] {
        scenario::create::<S>(api, key, &Value::Null).await?;
        env.until_good(key).await?;
    }

    // As under an older CRD, or another project's, which lets anything in.
    let (kind, junk, words) = S::garbage();
    crds::drop_schema(api, kind).await?;
    let whole = api.get(kind, &garbled.to_string()).await?;
    let outside = env.scenario.outside().await?;
    env.recorder.take_losses();
    eventually("junk is let in", async || {
        api.patch(kind, &garbled.to_string(), json!({"spec": junk}))
            .await
    })
    .await?;
    env.restart(&[]).await?;
    env.until_reported(&garbled, words).await?;
    let mut losses = env.recorder.take_losses();
    losses.retain(|loss| !loss.object.contains(kind.name));
    ensure!(
        losses.is_empty(),
        "an object that does not decode lost {losses:#?}"
    );
    e2e::ensure_eq!(env.scenario.outside().await?, outside);

    env.tap
        .set_rule(|call| match call.json()["spec"]["replicas"].as_u64() {
            // No member has room for that.
            Some(100..) if call.cluster != HUB => Action::Refuse(403),
            _ if S::is_work(call)
                && (call.to_string() + &call.json()["metadata"].to_string()).contains("doomed") =>
            {
                Action::Refuse(500)
            }
            _ => Action::Forward,
        });
    scenario::create::<S>(api, &doomed, &Value::Null).await?;
    env.until_reported(&doomed, "an injected fault").await?;
    try_extremes(&env, &extreme).await?;
    let (changes, words) = S::refused_extreme();
    scenario::create::<S>(api, &extreme, &changes).await?;
    env.until_reported(&extreme, words).await?;

    let among_bad = time_good_objects(&env).await?;
    let report = format!("good objects took {alone:.1?} alone, and {among_bad:.1?} among bad ones");
    let limit = if is_exhaustive() {
        eprintln!("{}: 100 {report}", S::CHART);
        alone * 3 / 2 + Duration::from_secs(3)
    } else {
        // Other tests share the machine.
        alone * 3 + Duration::from_secs(10)
    };
    ensure!(among_bad < limit, "{report}");
    env.until_backed_off().await?;

    env.tap.clear_rule();
    let spoiled = api.get(kind, &garbled.to_string()).await?;
    api.patch(
        kind,
        &garbled.to_string(),
        json!({"spec": json::merge_patch(&spoiled["spec"], &whole["spec"])}),
    )
    .await?;
    scenario::create::<S>(api, &extreme, &Value::Null).await?;
    // Its backoff may be minutes by now. Any annotation cuts that short, but virtualservice reads only its own.
    api.annotate(
        S::KIND,
        &doomed.to_string(),
        "quintet.dev/dependencies",
        Some("search"),
    )
    .await?;
    for key in [&garbled, &extreme, &doomed] {
        env.until_good(key).await?;
    }
    env.check_no_panic()?;
    env.recorder.check_statuses()
}

async fn try_extremes<S: Scenario>(env: &TestEnv<S>, key: &Key) -> Result<()> {
    let mut mutants = mutations(&S::all_options(&key.name));
    let mut tried = 0;
    rng::<S>()?.shuffle(&mut mutants);
    for mutant in mutants
        .into_iter()
        .take(if is_exhaustive() { usize::MAX } else { 10 })
    {
        tried += usize::from(
            env.scenario
                .try_extreme(&env.api, key, mutant.clone())
                .await
                .with_context(|| mutant.to_string())?,
        );
    }
    ensure!(tried > 0, "the API server refused every extreme");

    // Under a name as long as its kind allows.
    let longest = key.sibling("a".repeat(if S::KIND == quintet::meta::kinds::SERVICE {
        63
    } else {
        253
    }));
    scenario::create::<S>(&env.api, &key.sibling("long"), &Value::Null).await?;
    ensure!(
        env.scenario
            .try_extreme(&env.api, &longest, S::all_options("long"))
            .await?,
        "the longest name was refused"
    );
    if is_exhaustive() {
        eprintln!(
            "{}: {} extreme values were reported on",
            S::CHART,
            tried + 1
        );
    }
    Ok(())
}
