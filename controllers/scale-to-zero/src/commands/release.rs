//! `scale-to-zero release`: finalizes every ElastiService, ahead of an uninstall.

use quintet::app::{App, ReleaseFlags};

use super::run::Options;
use crate::{
    api::names::NAME,
    controller::{self, Context},
};

/// Runs the controller until every Service is awake and released, or until the time is up.
pub async fn run(options: Options, flags: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &options.common, flags).await?;
    let context = Context::start(&mut app, options.config());
    controller::register(&mut app, context);
    app.run().await
}
