//! `scale-to-zero run`: runs the controller.

use std::time::Duration;

use quintet::{
    app::{App, Flags},
    parse::parse_duration,
};

use crate::{
    api::names::NAME,
    controller::{self, Config, Context},
    triggers,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    settle_time: Duration,

    /// Send ports that are declared as HTTP to the resolver's shared port; it needs --route-header
    #[arg(long, env = "QUINTET_ROUTE_BY_HEADER")]
    route_by_header: bool,

    /// Observers run on the nodes. The chart sets it
    #[arg(long, env = "QUINTET_OBSERVERS")]
    observers: bool,

    #[command(flatten)]
    triggers: triggers::Options,

    #[command(flatten)]
    pub(super) common: Flags,
}

impl Options {
    pub(super) fn config(&self) -> Config {
        Config {
            settle: self.settle_time,
            route_by_header: self.route_by_header,
            has_observers: self.observers,
        }
    }
}

/// Runs the controller until SIGTERM.
pub async fn run(options: Options) -> anyhow::Result<()> {
    // A wrong flag is reported before the first call to the cluster.
    let polling = options.triggers.polling()?;
    let mut app = App::new(NAME, &options.common).await?;
    let context = Context::start(&mut app, options.config());
    triggers::poll(
        &mut app,
        polling,
        &context.triggers,
        &context.watches.elasti_services,
        &context.queue,
    );
    controller::adopt_annotated_services(&mut app, &context);
    controller::remove_lost_resolvers_on_standby(&mut app, &context);
    controller::register(&mut app, context);
    app.run().await
}
