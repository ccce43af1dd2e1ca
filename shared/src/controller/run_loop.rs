//! Workers: take a key, run one bounded pass, and schedule what its outcome asks for.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{task::JoinSet, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{Instrument, field::Empty};

use crate::{
    app::readiness::CacheSync,
    meta::Key,
    outcome::{Error, Next, Outcome},
    queue::{Priority, Queue, WorkItem},
    telemetry::metrics::{LabelSet, METRICS},
};

pub(crate) const RECONCILE_TIMEOUT: Duration = Duration::from_mins(2);
/// What a pass waits for usually wakes it. This covers the things that nothing watches.
const WAIT_PERIOD: Duration = Duration::from_secs(30);
const RESYNC_PERIOD: Duration = Duration::from_hours(10);
const PANICKED: &str = "Panicked";
const TIMED_OUT: &str = "TimedOut";

/// Brings the world in line for one key. It is told the key and never the event, and is called for
/// keys whose object has gone, too.
pub trait Reconciler: Send + Sync + 'static {
    fn reconcile(&self, key: &Key) -> impl Future<Output = Outcome> + Send;

    /// Drops what is held in memory for a key. It is called for every key when we lose the Lease, as another
    /// leader may then do anything.
    fn forget(&self, _key: &Key) {}
}

/// Turns a panic or an overrun into an ordinary failure of this one pass.
pub(crate) async fn contain(limit: Duration, pass: impl Future<Output = Outcome>) -> Outcome {
    match tokio::time::timeout(limit, AssertUnwindSafe(pass).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::retry(
            PANICKED,
            "the controller hit a bug on this object; its log has the details",
        )),
        Err(_) => Err(Error::retry(
            TIMED_OUT,
            format!("the pass took longer than {limit:?}"),
        )),
    }
}

pub(crate) struct RunLoop {
    queue: Queue,
    labels: LabelSet,
    pass: Box<dyn Fn(Key) -> BoxFuture<'static, Outcome> + Send + Sync>,
    forget: Box<dyn Fn(&Key) + Send + Sync>,
    workers: TaskTracker,
    all_keys: Box<dyn Fn() -> Vec<Key> + Send + Sync>,
}

impl RunLoop {
    pub fn new(
        queue: Queue,
        reconciler: impl Reconciler,
        all_keys: impl Fn() -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let reconciler = Arc::new(reconciler);
        let forgetful = reconciler.clone();
        let forget = Box::new(move |key: &Key| forgetful.forget(key));
        let pass = move |key: Key| {
            let reconciler = reconciler.clone();
            async move { reconciler.reconcile(&key).await }.boxed()
        };
        let labels = vec![("controller", queue.name().to_owned())];
        let this = Self {
            queue,
            labels,
            pass: Box::new(pass),
            forget,
            workers: TaskTracker::new(),
            all_keys: Box::new(all_keys),
        };
        // Series start at zero, so that a rate exists before the first failure.
        for family in [
            &METRICS.errors,
            &METRICS.terminal_errors,
            &METRICS.panics,
            &METRICS.timeouts,
        ] {
            family.get_or_create_owned(&this.labels);
        }
        for result in ["success", "error", "requeue", "requeue_after"] {
            METRICS
                .passes
                .get_or_create_owned(&this.labels_with(result));
        }
        METRICS.pass_time.get_or_create_owned(&this.labels);
        this
    }

    pub fn resync(&self) {
        self.queue.add_all((self.all_keys)(), Priority::Background);
    }

    /// Follows a [`Self::run`] that was dropped. It waits for the aborted passes, which could still remember more.
    pub async fn forget_all(&self) {
        self.workers.close();
        self.workers.wait().await;
        self.workers.reopen();
        (self.all_keys)().iter().for_each(&self.forget);
    }

    /// Works until `stop`, then lets the running passes finish. Dropping the future aborts them.
    pub async fn run(
        self: Arc<Self>,
        workers: u16,
        cache_sync: CacheSync,
        stop: CancellationToken,
    ) {
        METRICS
            .max_workers
            .get_or_create(&self.labels)
            .set(workers.into());
        let pool: JoinSet<()> = (0..workers)
            .map(|_| {
                self.workers
                    .track_future(self.clone().work(cache_sync.clone(), stop.clone()))
            })
            .collect();
        while !stop.is_cancelled() {
            self.resync();
            stop.run_until_cancelled(tokio::time::sleep(RESYNC_PERIOD))
                .await;
        }
        pool.join_all().await;
    }

    async fn work(self: Arc<Self>, mut cache_sync: CacheSync, stop: CancellationToken) {
        loop {
            let turn = async {
                cache_sync.opened().await;
                let turn = self.queue.next().await;
                // It may have shut while we waited.
                cache_sync.opened().await;
                turn
            };
            let Some(turn) = stop.run_until_cancelled(turn).await else {
                return;
            };
            let span = tracing::info_span!(
                "reconcile",
                controller = self.queue.name(),
                key = %turn.key,
                otel.status_code = Empty,
            );
            self.take(turn).instrument(span).await;
        }
    }

    async fn take(&self, turn: WorkItem) {
        let started = Instant::now();
        // The margin lets a `Controller`, which applies the limit itself, still write its status.
        let outcome = contain(
            RECONCILE_TIMEOUT + Duration::from_mins(1),
            (self.pass)(turn.key.clone()),
        )
        .await;
        METRICS
            .pass_time
            .get_or_create(&self.labels)
            .observe(started.elapsed().as_secs_f64());
        let result = match outcome {
            Ok(done) => {
                tracing::debug!(reason = done.reason, "{}", done.message);
                turn.succeed(done.requeue_after);
                if done.requeue_after.is_some() {
                    "requeue_after"
                } else {
                    "success"
                }
            }
            Err(error) => self.follow_up(turn, &error),
        };
        METRICS
            .passes
            .get_or_create(&self.labels_with(result))
            .inc();
    }

    fn follow_up(&self, turn: WorkItem, error: &Error) -> &'static str {
        match error.next {
            Next::Requeue => {
                tracing::debug!(reason = error.reason, "{error}");
                turn.fail(Duration::ZERO);
                return "requeue";
            }
            Next::Wait => {
                tracing::info!(reason = error.reason, "{error}");
                turn.succeed(Some(WAIT_PERIOD));
                return "requeue_after";
            }
            Next::Retry => turn.fail(error.retry_after),
            Next::Stall => turn.succeed(None),
        }
        tracing::warn!(reason = error.reason, "{error}");
        tracing::Span::current().record("otel.status_code", "error");
        for (family, applies) in [
            (&METRICS.errors, true),
            (&METRICS.terminal_errors, error.next == Next::Stall),
            (&METRICS.panics, error.reason == PANICKED),
            (&METRICS.timeouts, error.reason == TIMED_OUT),
        ] {
            family.get_or_create(&self.labels).inc_by(applies.into());
        }
        "error"
    }

    fn labels_with(&self, result: &str) -> LabelSet {
        [self.labels.as_slice(), &[("result", result.to_owned())]].concat()
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, watch};

    use super::*;
    use crate::{cache::SyncState, meta::kinds, outcome::Done};

    /// Behaves as each key's name says, and reports the start and the end of its passes.
    struct Scripted(mpsc::UnboundedSender<String>);

    impl Reconciler for Scripted {
        async fn reconcile(&self, key: &Key) -> Outcome {
            self.0.send(key.name.clone()).unwrap();
            match key.name.as_str() {
                "panics" => panic!("on purpose"),
                "hangs" => std::future::pending().await,
                "stalls" => return Err(Error::invalid_spec("")),
                "waits" => return Err(Error::wait("Missing", "")),
                "slow" => {
                    tokio::time::sleep(Duration::from_secs(5)).await;
                    self.0.send("slow ended".into()).unwrap();
                }
                _ => {}
            }
            Ok(Done::nothing())
        }
    }

    struct Rig {
        passes: mpsc::UnboundedReceiver<String>,
        stop: CancellationToken,
        running: tokio::task::JoinHandle<()>,
    }

    impl Rig {
        fn start(name: &'static str, keys: &'static [&'static str], cache_sync: CacheSync) -> Self {
            let (sender, passes) = mpsc::unbounded_channel();
            let stop = CancellationToken::new();
            let all_keys = || keys.iter().map(|&key| key.into()).collect();
            let run_loop = Arc::new(RunLoop::new(Queue::new(name), Scripted(sender), all_keys));
            Self {
                passes,
                running: tokio::spawn(run_loop.run(1, cache_sync, stop.clone())),
                stop,
            }
        }

        async fn passes_within(&mut self, seconds: u64, at_most: usize) -> Vec<String> {
            let deadline = Instant::now() + Duration::from_secs(seconds);
            let mut passes = Vec::new();
            while passes.len() < at_most
                && let Ok(Some(pass)) = tokio::time::timeout_at(deadline, self.passes.recv()).await
            {
                passes.push(pass);
            }
            passes
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_costs_one_pass_and_is_counted() {
        let mut rig = Rig::start("faults", &["panics", "hangs", "fine"], CacheSync::default());
        assert_eq!(
            rig.passes_within(600, 4).await,
            ["panics", "hangs", "panics", "fine"]
        );
        let metrics = METRICS.render().unwrap();
        assert!(
            metrics.contains("controller_runtime_reconcile_panics_total{controller=\"faults\"} 2"),
            "{metrics}"
        );
        assert!(
            metrics
                .contains("controller_runtime_reconcile_timeouts_total{controller=\"faults\"} 1")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_key_rests_and_a_waiting_one_is_looked_at_again() {
        let mut rig = Rig::start("sorted", &["stalls", "waits"], CacheSync::default());
        assert_eq!(
            rig.passes_within(70, 99).await,
            ["stalls", "waits", "waits", "waits"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn no_pass_starts_until_every_required_cache_is_filled() {
        let [first, second] = [SyncState::Absent, SyncState::Ready].map(watch::Sender::new);
        let required = vec![
            (kinds::POD, first.subscribe()),
            (kinds::SERVICE, second.subscribe()),
        ];
        let mut rig = Rig::start(
            "gated",
            &["fine"],
            CacheSync {
                required,
                optional: Vec::new(),
            },
        );
        assert!(rig.passes_within(60, 1).await.is_empty());
        second.send_replace(SyncState::Loading(String::new()));
        first.send_replace(SyncState::Ready);
        assert!(rig.passes_within(60, 1).await.is_empty());
        second.send_replace(SyncState::Ready);
        assert_eq!(rig.passes_within(1, 1).await, ["fine"]);
    }

    #[tokio::test(start_paused = true)]
    async fn stopping_finishes_the_running_pass_and_starts_no_other() {
        let mut rig = Rig::start("drained", &["slow", "fine"], CacheSync::default());
        assert_eq!(rig.passes_within(1, 1).await, ["slow"]);
        rig.stop.cancel();
        (&mut rig.running).await.unwrap();
        assert_eq!(rig.passes_within(60, 99).await, ["slow ended"]);
    }
}
