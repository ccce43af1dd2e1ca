//! Polls triggers on workers of its own, so that a slow Prometheus never delays a wake-up.

mod address;

mod prometheus;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::Cache,
    controller::Reconciler,
    meta::{Key, Meta},
    outcome::{Done, Error, Outcome, Result},
    parse::parse_duration,
    queue::{Priority, Queue},
};
use tokio::time::Instant;

use self::{
    address::{AddressPolicy, Url},
    prometheus::Prometheus,
};
use crate::{
    api::{CachedElastiService, Spec, Trigger, TriggerType},
    model::prometheus_trigger::{Metadata, check_reachable},
    plan::{inputs::TriggerState, period::Period},
};

#[derive(clap::Args)]
#[group(id = "triggers")]
pub struct Options {
    /// How often triggers are evaluated
    #[arg(long, env = "POLLING_INTERVAL", default_value = "30s", value_parser = parse_duration, value_name = "TIME")]
    polling_interval: Duration,
    /// The Prometheus of triggers that name none
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_SERVER_ADDRESS",
        value_name = "URL",
        hide_env_values = true
    )]
    prometheus_address: Option<String>,
    /// The Authorization header for that Prometheus, and for no other
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER",
        value_name = "VALUE",
        hide_env_values = true
    )]
    prometheus_authorization: Option<String>,
    /// The only other servers that triggers may name, as host or host:port [default: all but local addresses]
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_ALLOWED_SERVER_ADDRESSES",
        value_delimiter = ',',
        value_name = "HOSTS"
    )]
    prometheus_allowed_addresses: Vec<String>,
}

/// [`Options`], checked.
pub struct Polling {
    prometheus: Prometheus,
    interval: Duration,
}

impl Options {
    pub fn polling(&self) -> anyhow::Result<Polling> {
        let given = |text: &String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let default = self
            .prometheus_address
            .as_ref()
            .and_then(given)
            .map(|address| Url::of_server(&address))
            .transpose();
        let policy = AddressPolicy {
            default: default.map_err(|why| anyhow::anyhow!("--prometheus-address: {why}"))?,
            default_authorization: self.prometheus_authorization.as_ref().and_then(given),
            allowed: self
                .prometheus_allowed_addresses
                .iter()
                .filter_map(given)
                .collect(),
        };
        Ok(Polling {
            prometheus: Prometheus::new(policy)?,
            interval: self.polling_interval,
        })
    }
}

/// What the triggers said, and why they could not say more.
#[derive(Clone, Default, PartialEq)]
pub struct TriggerResult {
    pub trigger_state: TriggerState,
    pub problem: Option<Error>,
}

struct Entry {
    uid: String,
    generation: i64,
    expires: Instant,
    result: TriggerResult,
}

/// The latest reading of each ElastiService.
#[derive(Clone)]
pub struct Triggers {
    entries: Arc<Mutex<HashMap<Key, Entry>>>,
    queue: Queue,
}

impl Triggers {
    /// Has no readings until it polls.
    pub fn new() -> Self {
        Self {
            entries: Arc::default(),
            queue: Queue::new("scale-to-zero-triggers"),
        }
    }

    /// Starts polling, and adds a key to `affected` when there is news about it.
    pub fn poll(
        &self,
        app: &mut App,
        polling: Polling,
        objects: &Cache<CachedElastiService>,
        affected: &Queue,
    ) {
        objects.enqueue(&self.queue, |change| {
            let [old, new] =
                [change.old, change.new].map(|side| side.map(|o| (&o.meta.uid, o.meta.generation)));
            if old == new {
                Vec::new()
            } else {
                vec![change.key.clone()]
            }
        });
        let poller = Poller {
            objects: objects.clone(),
            triggers: self.clone(),
            affected: affected.clone(),
            polling,
        };
        app.add_reconciler(&self.queue, objects, poller);
    }

    /// A reading that is old, or of another spec, is no reading.
    pub fn on(&self, meta: &Meta) -> TriggerResult {
        let entries = self.entries.lock();
        let current = entries.get(&meta.key()).filter(|entry| {
            entry.uid == meta.uid
                && entry.generation == meta.generation
                && Instant::now() < entry.expires
        });
        current
            .map(|entry| entry.result.clone())
            .unwrap_or_default()
    }

    /// Drops the reading, so that the next is taken at once and counts as news.
    pub fn poll_again(&self, key: &Key) {
        self.entries.lock().remove(key);
        self.queue.add(key.clone(), Priority::Change);
    }
}

struct Poller {
    objects: Cache<CachedElastiService>,
    triggers: Triggers,
    affected: Queue,
    polling: Polling,
}

impl Reconciler for Poller {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let object = self.objects.get(key)?;
        let spec = object
            .as_ref()
            .and_then(|object| Some((&object.meta, object.spec.as_ref().ok()?)));
        let Some((meta, spec)) = spec.filter(|(_, spec)| !spec.triggers().is_empty()) else {
            self.triggers.entries.lock().remove(key);
            return Ok(Done::nothing());
        };
        let (now, started) = (Timestamp::now(), Instant::now());
        let period = spec
            .enabled_period
            .as_ref()
            .map(|period| Ok(Period::parse(period, now)?.left_at(now)));
        let (result, allowed_for) = match period.unwrap_or(Ok(Some(Duration::MAX))) {
            Ok(Some(left)) => (self.evaluate(spec, now).await, left),
            Ok(None) => (
                TriggerResult {
                    trigger_state: TriggerState::OutsidePeriod(now),
                    problem: None,
                },
                Duration::MAX,
            ),
            Err(error) => (
                TriggerResult {
                    trigger_state: TriggerState::OutsidePeriod(now),
                    problem: Some(error),
                },
                Duration::MAX,
            ),
        };
        let known = self.triggers.on(meta);
        let still_idle = matches!(
            (known.trigger_state, result.trigger_state),
            (TriggerState::Idle(_), TriggerState::Idle(_))
        );
        let is_news = !still_idle && known != result;
        let expires =
            started + (self.polling.interval * 2 + Duration::from_secs(15)).min(allowed_for);
        let entry = Entry {
            uid: meta.uid.clone(),
            generation: meta.generation,
            expires,
            result,
        };
        self.triggers.entries.lock().insert(key.clone(), entry);
        if is_news {
            self.affected.add(key.clone(), Priority::Background);
        }
        Ok(Done::nothing().requeue_after(self.polling.interval.min(allowed_for)))
    }
}

impl Poller {
    async fn evaluate(&self, spec: &Spec, now: Timestamp) -> TriggerResult {
        for (number, trigger) in spec.triggers().iter().enumerate() {
            let (trigger_state, problem) = match self.ask(trigger, spec.cooldown()).await {
                Ok(State::Idle) => continue,
                Ok(State::Active(problem)) => (TriggerState::Active(now), problem),
                Err(error) => (TriggerState::Unknown, Some(error)),
            };
            return TriggerResult {
                trigger_state,
                problem: problem.map(|it| it.context(format_args!("spec.triggers[{number}]"))),
            };
        }
        TriggerResult {
            trigger_state: TriggerState::Idle(now),
            problem: None,
        }
    }

    /// A `traffic` trigger has nothing to ask: requests restart the cooldown in any case.
    async fn ask(&self, trigger: &Trigger, cooldown: Duration) -> Result<State> {
        if trigger.r#type == TriggerType::Traffic {
            return match trigger
                .metadata
                .as_object()
                .and_then(|members| members.keys().next())
            {
                Some(name) => Err(Error::invalid_spec(format!(
                    "metadata.{name}: a trigger of type traffic takes none"
                ))),
                None => Ok(State::Idle),
            };
        }
        let metadata = Metadata::read(&trigger.metadata)?;
        if self.polling.prometheus.is_idle(&metadata, cooldown).await? {
            return Ok(State::Idle);
        }
        Ok(State::Active(check_reachable(metadata.threshold()?).err()))
    }
}

/// Of one trigger.
enum State {
    Idle,
    /// With the reason why it will never be idle, if there is one.
    Active(Option<Error>),
}
