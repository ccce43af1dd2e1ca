//! The reconcile of one ScyllaDBMonitoring.

use quintet::{
    controller::{Controller, Report},
    meta::Meta,
    outcome::{Done, Result},
};

use super::{apply, context::Context, finalize, read, status};
use crate::{
    api::{Spec, Status, names::FINALIZER},
    model::{Component, Stack},
    plan::health,
};

impl Controller for Context {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    /// The finalizer comes and goes with an owner reference, so the guard writes both itself.
    fn needs_finalizer(&self, meta: &Meta) -> bool {
        meta.has_finalizer(FINALIZER)
    }

    async fn reconcile(&self, meta: &Meta, spec: &Spec, _: &mut Status) -> Result<Report> {
        if self.guard.remove_if_settled(meta).await? {
            return Ok(Done::requeue().into());
        }
        let report = reconcile(self, meta, spec).await;
        self.guard.requeue_when_settled(&meta.key());
        report
    }

    async fn finalize(&self, meta: &Meta, _: Option<&Spec>, _: &mut Status) -> Result<Report> {
        let done = if meta.is_deleting() {
            finalize::finish_delete(self, meta).await?
        } else {
            finalize::release(self, meta).await?
        };
        Ok(done.into())
    }
}

async fn reconcile(context: &Context, meta: &Meta, spec: &Spec) -> Result<Report> {
    // Read. A ScyllaDBMonitoring that is refused here may be deleted and made again, so it must not
    // have adopted anything yet.
    let owner = context.owner(meta);
    read::check_uncontested(context, &owner)?;
    let stack = Stack::new(&owner.key, spec)?;
    let namespace = read::namespace(context, &stack)?;

    // Plan and apply, for each component by itself. Grafana's plan depends on the certificates that
    // Prometheus' apply issues.
    let prometheus =
        apply::component(context, &owner, &stack, &namespace, Component::Prometheus).await;
    let grafana = apply::component(context, &owner, &stack, &namespace, Component::Grafana).await;

    // Status.
    let prometheus =
        status::health(context, &owner, &stack, Component::Prometheus).with_error(prometheus.err());
    let grafana =
        status::health(context, &owner, &stack, Component::Grafana).with_error(grafana.err());
    Ok(health::report(&prometheus, &grafana, &namespace))
}
