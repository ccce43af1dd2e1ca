//! The time from a change to the write that answers it, by the API server's own clock.

use std::time::Duration;

use anyhow::{Context, Result};
use e2e::{Api, Write};
use jiff::Timestamp;
use quintet::{
    cache::{Cache, Projection, Scope, Watch},
    meta::{Key, kinds},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// When each object was changed, by its name.
pub type Changes = Vec<(String, Timestamp)>;

/// In milliseconds. A write answers a change if its object has the changed one's name in its own.
pub fn until_answered<'a>(
    changes: &Changes,
    writes: impl Iterator<Item = &'a Write>,
    time_of: fn(&Write) -> Timestamp,
) -> Result<Vec<f64>> {
    let writes: Vec<_> = writes.collect();
    let delays = changes.iter().map(|(name, changed)| {
        let answers = writes
            .iter()
            .filter(|write| write.received > *changed && write.object.name.contains(name));
        let first = answers
            .map(|write| time_of(write))
            .min()
            .with_context(|| format!("nothing was written for {name}"))?;
        Ok(first.duration_since(*changed).as_millis_f64())
    });
    delays.collect()
}

/// The least that any controller could do: it watches ConfigMaps, and answers each change with a patch.
pub struct Bare {
    api: Api,
    _watch: Cache<Question>,
}

#[derive(PartialEq, Deserialize)]
struct Question {
    data: Value,
}

impl Projection for Question {}

impl Bare {
    const QUESTIONS: &str = "questions";
    pub const ANSWERS: &str = "answers";

    pub async fn start(api: &Api) -> Result<Self> {
        api.namespace(Self::QUESTIONS).await?;
        api.namespace(Self::ANSWERS).await?;
        let watch = Cache::<Question>::start(Watch::new(
            &api.cluster,
            kinds::CONFIG_MAP,
            Scope::only(Self::QUESTIONS),
        ));
        let writer = api.clone();
        watch.on_change(move |change| {
            let api = writer.clone();
            let key = Key::new(Self::ANSWERS, &change.key.name).to_string();
            let answer = json!({"data": change.new.map(|question| &question.data)});
            tokio::spawn(async move { api.put(kinds::CONFIG_MAP, &key, answer).await });
        });
        Ok(Self {
            api: api.clone(),
            _watch: watch,
        })
    }

    /// Changes each of `keys` in turn, and asks a question of its own between two. Returns both lists.
    pub async fn alternate_with(
        &self,
        keys: impl IntoIterator<Item = Key>,
        pause: Duration,
        change: impl AsyncFn(&Key) -> Result<()>,
    ) -> Result<[Changes; 2]> {
        let mut theirs = Vec::new();
        let mut ours = Vec::new();
        for key in keys {
            theirs.push((key.name.clone(), Timestamp::now()));
            change(&key).await?;
            tokio::time::sleep(pause).await;
            let question = Key::new(Self::QUESTIONS, &key.name).to_string();
            let now = Timestamp::now();
            ours.push((key.name, now));
            self.api
                .put(
                    kinds::CONFIG_MAP,
                    &question,
                    json!({"data": {"asked": now}}),
                )
                .await?;
            tokio::time::sleep(pause / 4).await;
        }
        Ok([theirs, ours])
    }
}
