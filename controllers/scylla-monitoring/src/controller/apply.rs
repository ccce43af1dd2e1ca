//! The writes for one component, in their order.

use quintet::{
    meta::{Owner, kinds},
    outcome::Result,
};

use super::{context::Context, migrate, read, secrets, writer::Writer};
use crate::{
    model::{Component, NamespaceState, Stack},
    plan::children::{self, Wanted},
};

/// Brings the children of `component` in line with `stack`.
pub(super) async fn component(
    context: &Context,
    owner: &Owner,
    stack: &Stack,
    namespace: &NamespaceState,
    component: Component,
) -> Result<()> {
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

    let wanted = match component {
        Component::Prometheus => children::for_prometheus(stack, &context.settings, namespace),
        Component::Grafana => children::for_grafana(
            stack,
            &context.settings,
            namespace,
            &read::mounted(context, stack).await?,
        )?,
    };
    let written = write_all(&mut writer, wanted).await;
    issued.and(written)?;
    writer.prune().await?;

    match component {
        Component::Prometheus => children::check_prometheus(stack),
        Component::Grafana => Ok(()),
    }
}

/// Writes every child, even after a failure, and returns the first failure.
async fn write_all(writer: &mut Writer<'_>, wanted: Vec<Wanted>) -> Result<()> {
    let mut result = Ok(());
    let mut has_role = true;
    for child in wanted {
        let kind = child.kind;
        // A binding that works must not be replaced by a binding to a Role that could not be written.
        if kind == kinds::ROLE_BINDING && !has_role {
            continue;
        }
        let written = writer.write(child).await;
        if kind == kinds::ROLE {
            has_role = written.is_ok();
        }
        result = result.and(written);
    }
    result
}
