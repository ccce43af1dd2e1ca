//! The workers of one queue. Each takes a key, reconciles it, and schedules what the outcome asks
//! for.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use strum::{IntoStaticStr, VariantArray};
use tokio::{task::JoinSet, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{Instrument, field::Empty};

use crate::{
    cache::CacheSync,
    meta::Key,
    outcome::{CommonReason, Completion, Done, Error, Next, Outcome, Result},
    queue::{Priority, Queue, WorkItem},
    telemetry::{LabelSet, METRICS},
};

/// How long a [`super::Controller`] may take, after which its status says that it timed out.
pub(super) const RECONCILE_TIMEOUT: Duration = Duration::from_mins(2);
/// How much longer a whole reconcile may take, so that this status can still be written.
const STATUS_TIMEOUT: Duration = Duration::from_mins(1);
/// How often a waiting key is reconciled. A watch usually enqueues it sooner, but not everything
/// that a key may wait for is watched.
const WAIT_PERIOD: Duration = Duration::from_secs(30);
/// How often every key is reconciled.
const RESYNC_PERIOD: Duration = Duration::from_hours(10);

/// Brings the cluster in line for one key. It is given the key and never the event, and is also
/// called for a key whose object has gone.
pub trait Reconciler: Send + Sync + 'static {
    /// Reconciles `key`. Returns [`Done::gone`] if the key has no object.
    fn reconcile(&self, key: &Key) -> impl Future<Output = Outcome> + Send;

    /// Drops what is held for `key` outside a [`crate::queue::PerKey`], such as its metrics. It is
    /// called when the key has no object, and for every key when this replica loses the Lease.
    /// The object may still exist, so nothing in the cluster may be deleted here.
    fn forget(&self, _key: &Key) {}
}

/// A [`Reconciler`] of any type.
trait DynReconciler: Send + Sync {
    fn dyn_reconcile<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Outcome>;
    fn dyn_forget(&self, key: &Key);
}

impl<R: Reconciler> DynReconciler for R {
    fn dyn_reconcile<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Outcome> {
        self.reconcile(key).boxed()
    }

    fn dyn_forget(&self, key: &Key) {
        self.forget(key);
    }
}

/// Turns a panic or an overrun of `work` into an ordinary error.
pub(super) async fn catch_panic_and_timeout<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(Error::retry(
            CommonReason::Panicked,
            "the controller hit a bug on this object; its log has the details",
        )),
        Err(_) => Err(Error::retry(
            CommonReason::TimedOut,
            format!("the reconcile took longer than {timeout:?}"),
        )),
    }
}

/// The values of the metrics' label `result`, as in controller-runtime.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum ResultLabel {
    Success,
    Error,
    Requeue,
    RequeueAfter,
}

/// One queue, with the reconciler that its workers call.
pub(crate) struct RunLoop {
    queue: Queue,
    labels: LabelSet,
    reconciler: Box<dyn DynReconciler>,
    workers: TaskTracker,
    all_keys: Box<dyn Fn() -> Vec<Key> + Send + Sync>,
}

impl RunLoop {
    /// `all_keys` gives the keys that a resync reconciles.
    pub fn new(
        queue: Queue,
        reconciler: impl Reconciler,
        all_keys: impl Fn() -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let run_loop = Self {
            labels: vec![("controller", queue.name().to_owned())],
            queue,
            reconciler: Box::new(reconciler),
            workers: TaskTracker::new(),
            all_keys: Box::new(all_keys),
        };
        run_loop.create_series();
        run_loop
    }

    /// Starts each series at zero, so that it has a rate before the first failure.
    fn create_series(&self) {
        for family in [
            &METRICS.errors,
            &METRICS.terminal_errors,
            &METRICS.panics,
            &METRICS.timeouts,
        ] {
            family.get_or_create_owned(&self.labels);
        }
        for &result in ResultLabel::VARIANTS {
            METRICS
                .reconciles
                .get_or_create_owned(&self.labels_with(result));
        }
        METRICS.reconcile_time.get_or_create_owned(&self.labels);
    }

    /// Enqueues every key.
    pub fn resync(&self) {
        self.queue.add_all((self.all_keys)(), Priority::Background);
    }

    /// Drops what is held in memory for every key, after [`Self::run`] was dropped. It first waits
    /// for the aborted reconciles, which could otherwise store more.
    pub async fn forget_all(&self) {
        self.workers.close();
        self.workers.wait().await;
        self.workers.reopen();
        for key in (self.all_keys)() {
            self.reconciler.dyn_forget(&key);
        }
        self.queue.forget_all();
    }

    /// Works until `stop`, and then lets the running reconciles finish. To drop the future aborts
    /// them.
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
        let mut pool = JoinSet::new();
        for _ in 0..workers {
            let worker = self.clone().work(cache_sync.clone(), stop.clone());
            pool.spawn(self.workers.track_future(worker));
        }
        while !stop.is_cancelled() {
            self.resync();
            stop.run_until_cancelled(tokio::time::sleep(RESYNC_PERIOD))
                .await;
        }
        pool.join_all().await;
    }

    /// One worker.
    async fn work(self: Arc<Self>, mut cache_sync: CacheSync, stop: CancellationToken) {
        while let Some(item) = stop
            .run_until_cancelled(self.next_item(&mut cache_sync))
            .await
        {
            let span = tracing::info_span!(
                "reconcile",
                controller = self.queue.name(),
                key = %item.key,
                otel.status_code = Empty,
            );
            self.process(item).instrument(span).await;
        }
    }

    async fn next_item(&self, cache_sync: &mut CacheSync) -> WorkItem {
        cache_sync.wait().await;
        let item = self.queue.next().await;
        // A cache may have failed during that wait.
        cache_sync.wait().await;
        item
    }

    async fn process(&self, item: WorkItem) {
        let started = Instant::now();
        let reconcile = self.reconciler.dyn_reconcile(&item.key);
        let outcome = catch_panic_and_timeout(RECONCILE_TIMEOUT + STATUS_TIMEOUT, reconcile).await;
        METRICS
            .reconcile_time
            .get_or_create(&self.labels)
            .observe(started.elapsed().as_secs_f64());
        let result = match outcome {
            Ok(done) => self.handle_success(item, &done),
            Err(error) => self.handle_error(item, &error),
        };
        METRICS
            .reconciles
            .get_or_create(&self.labels_with(result))
            .inc();
    }

    fn handle_success(&self, item: WorkItem, done: &Done) -> ResultLabel {
        tracing::debug!(reason = done.reason.name(), "{}", done.message);
        match done.completion {
            Completion::Complete => {}
            Completion::Gone => {
                self.reconciler.dyn_forget(&item.key);
                self.queue.forget(&item.key);
            }
            // With backoff, as in controller-runtime, in case something keeps undoing the write.
            Completion::Requeue => {
                item.fail(Duration::ZERO);
                return ResultLabel::Requeue;
            }
        }
        item.succeed(done.requeue_after);
        if done.requeue_after.is_some() {
            ResultLabel::RequeueAfter
        } else {
            ResultLabel::Success
        }
    }

    fn handle_error(&self, item: WorkItem, error: &Error) -> ResultLabel {
        match error.next {
            Next::Requeue => {
                tracing::debug!(reason = error.reason.name(), "{error}");
                item.fail(Duration::ZERO);
                ResultLabel::Requeue
            }
            Next::Wait => {
                tracing::info!(reason = error.reason.name(), "{error}");
                item.succeed(Some(WAIT_PERIOD));
                ResultLabel::RequeueAfter
            }
            Next::Retry => {
                self.record_error(error);
                item.fail(error.retry_after);
                ResultLabel::Error
            }
            Next::Stall => {
                self.record_error(error);
                METRICS.terminal_errors.get_or_create(&self.labels).inc();
                item.succeed(None);
                ResultLabel::Error
            }
        }
    }

    fn record_error(&self, error: &Error) {
        tracing::warn!(reason = error.reason.name(), "{error}");
        tracing::Span::current().record("otel.status_code", "error");
        METRICS.errors.get_or_create(&self.labels).inc();
        if error.reason == CommonReason::Panicked {
            METRICS.panics.get_or_create(&self.labels).inc();
        } else if error.reason == CommonReason::TimedOut {
            METRICS.timeouts.get_or_create(&self.labels).inc();
        }
    }

    fn labels_with(&self, result: ResultLabel) -> LabelSet {
        let mut labels = self.labels.clone();
        labels.push(("result", <&str>::from(result).to_owned()));
        labels
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, watch};

    use super::*;
    use crate::{cache::SyncState, meta::kinds, telemetry::render_metrics};

    /// Behaves as each key's name says, and reports each call.
    struct Scripted(mpsc::UnboundedSender<String>);

    impl Reconciler for Scripted {
        async fn reconcile(&self, key: &Key) -> Outcome {
            self.0.send(key.name.clone()).unwrap();
            match key.name.as_str() {
                "panics" => panic!("on purpose"),
                "hangs" => std::future::pending().await,
                "stalls" => Err(Error::invalid_spec("")),
                "waits" => Err(Error::wait(CommonReason::NameTaken, "")),
                "requeues" => Ok(Done::requeue()),
                "gone" => Ok(Done::gone()),
                "slow" => {
                    tokio::time::sleep(Duration::from_secs(5)).await;
                    self.0.send("slow ended".into()).unwrap();
                    Ok(Done::nothing())
                }
                _ => Ok(Done::nothing()),
            }
        }

        fn forget(&self, key: &Key) {
            self.0.send(format!("forgot {key}")).unwrap();
        }
    }

    /// A run loop with one worker.
    struct Fixture {
        run_loop: Arc<RunLoop>,
        calls: mpsc::UnboundedReceiver<String>,
        stop: CancellationToken,
        running: tokio::task::JoinHandle<()>,
    }

    impl Fixture {
        fn start(name: &'static str, keys: &'static [&'static str], cache_sync: CacheSync) -> Self {
            let (sender, calls) = mpsc::unbounded_channel();
            let stop = CancellationToken::new();
            let all_keys = || keys.iter().map(|&key| key.into()).collect();
            let run_loop = Arc::new(RunLoop::new(Queue::new(name), Scripted(sender), all_keys));
            let running = tokio::spawn(run_loop.clone().run(1, cache_sync, stop.clone()));
            Self {
                run_loop,
                calls,
                stop,
                running,
            }
        }

        async fn calls_within(&mut self, seconds: u64, at_most: usize) -> Vec<String> {
            let deadline = Instant::now() + Duration::from_secs(seconds);
            let mut calls = Vec::new();
            while calls.len() < at_most
                && let Ok(Some(call)) = tokio::time::timeout_at(deadline, self.calls.recv()).await
            {
                calls.push(call);
            }
            calls
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_costs_one_reconcile_and_is_counted() {
        let mut fixture =
            Fixture::start("faults", &["panics", "hangs", "fine"], CacheSync::default());
        assert_eq!(
            fixture.calls_within(600, 4).await,
            ["panics", "hangs", "panics", "fine"]
        );
        let metrics = render_metrics().unwrap();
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
        let mut fixture = Fixture::start("sorted", &["stalls", "waits"], CacheSync::default());
        assert_eq!(
            fixture.calls_within(70, 99).await,
            ["stalls", "waits", "waits", "waits"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_always_requeues_comes_back_with_backoff() {
        let mut fixture = Fixture::start("requeued", &["requeues"], CacheSync::default());
        // At 0, 5, 15, 35, 75, 155, 315 and 635 ms.
        assert_eq!(fixture.calls_within(1, 99).await.len(), 8);
    }

    #[tokio::test(start_paused = true)]
    async fn memory_is_dropped_for_a_key_that_has_gone_and_for_all_with_the_lease() {
        let mut fixture = Fixture::start("forgotten", &["gone", "fine"], CacheSync::default());
        let memory = fixture.run_loop.queue.per_key();
        for key in ["gone", "fine", "uncached"] {
            memory.insert(key.into(), ());
        }
        assert_eq!(
            fixture.calls_within(1, 99).await,
            ["gone", "forgot gone", "fine"]
        );
        let kept: Vec<String> = memory.lock().keys().map(Key::to_string).collect();
        assert_eq!(kept, ["fine", "uncached"]);

        fixture.running.abort();
        fixture.run_loop.forget_all().await;
        assert_eq!(
            fixture.calls_within(1, 99).await,
            ["forgot gone", "forgot fine"]
        );
        assert!(memory.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn no_reconcile_starts_until_every_required_cache_is_synced() {
        let first = watch::Sender::new(SyncState::Absent);
        let second = watch::Sender::new(SyncState::Synced);
        let required = vec![
            (kinds::POD, first.subscribe()),
            (kinds::SERVICE, second.subscribe()),
        ];
        let mut fixture = Fixture::start(
            "unsynced",
            &["fine"],
            CacheSync {
                required,
                optional: Vec::new(),
            },
        );
        assert!(fixture.calls_within(60, 1).await.is_empty());
        second.send_replace(SyncState::Syncing);
        first.send_replace(SyncState::Synced);
        assert!(fixture.calls_within(60, 1).await.is_empty());
        second.send_replace(SyncState::Synced);
        assert_eq!(fixture.calls_within(1, 1).await, ["fine"]);
    }

    #[tokio::test(start_paused = true)]
    async fn stopping_finishes_the_running_reconcile_and_starts_no_other() {
        let mut fixture = Fixture::start("drained", &["slow", "fine"], CacheSync::default());
        assert_eq!(fixture.calls_within(1, 1).await, ["slow"]);
        fixture.stop.cancel();
        (&mut fixture.running).await.unwrap();
        assert_eq!(fixture.calls_within(60, 99).await, ["slow ended"]);
    }
}
