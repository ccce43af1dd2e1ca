//! The reconcile of one ScyllaDBMonitoring.

use quintet::{
    controller::{Controller, Report},
    meta::{Meta, Owner},
    outcome::{Done, Result},
};

use super::{apply, context::Context, finalize, migrate, read, secrets, status, writer::Writer};
use crate::{
    api::{Spec, Status, names::FINALIZER},
    model::{Component, NamespaceState, Stack},
    plan::{children, health},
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
    // are issued for Prometheus.
    let converge = |component| converge(context, &owner, &stack, &namespace, component);
    let prometheus = converge(Component::Prometheus).await;
    let grafana = converge(Component::Grafana).await;

    // Status.
    let prometheus =
        status::health(context, &owner, &stack, Component::Prometheus).with_error(prometheus.err());
    let grafana =
        status::health(context, &owner, &stack, Component::Grafana).with_error(grafana.err());
    Ok(health::report(&prometheus, &grafana, &namespace))
}

/// Brings the children of one component in line with `stack`.
async fn converge(
    context: &Context,
    owner: &Owner,
    stack: &Stack,
    namespace: &NamespaceState,
    component: Component,
) -> Result<()> {
    // The takeover and the credentials come first, because the plan reads what they write.
    migrate::take_over(context, owner, component).await?;
    let mut writer = Writer::new(context, owner, stack, component);
    let issued = secrets::issue(context, &mut writer, stack, component).await;
    stack.check_fields(component)?;
    // A contested credential does not keep the other children from being repaired.
    if let Err(error) = &issued
        && !error.is_contested()
    {
        return issued;
    }

    // Plan.
    let wanted = match component {
        Component::Prometheus => children::for_prometheus(stack, &context.settings, namespace),
        Component::Grafana => {
            let mounted = read::mounted(context, stack).await?;
            children::for_grafana(stack, &context.settings, namespace, &mounted)?
        }
    };

    // Apply. Nothing is pruned after a failure, since its replacement may be missing.
    let written = apply::children(&mut writer, wanted).await;
    issued.and(written)?;
    writer.prune().await?;

    match component {
        Component::Prometheus => children::check_prometheus(stack),
        Component::Grafana => Ok(()),
    }
}
