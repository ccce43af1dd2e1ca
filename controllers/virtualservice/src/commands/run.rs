//! `run`: the controller and its log service.

use quintet::{app::App, net::listen};

use super::controller_flags::ControllerFlags;
use crate::{
    api::{kinds::CALL_RECORD, names::NAME},
    controller,
    learning::{self, CallBuffer},
    metrics::METRICS,
    watches::Watches,
};

pub async fn run(flags: &ControllerFlags) -> anyhow::Result<()> {
    let options = flags.options(flags.seeder()?);
    let mut app = App::new(NAME, &flags.common).await?;
    let listener = listen(flags.access_log_address)?;
    let settings = flags.settings(&app);

    let records = app.cache(app.watch(CALL_RECORD));
    METRICS.follow(&records);
    let watches = Watches::start(&mut app, records, &settings);
    let buffer = CallBuffer::new(&app, watches.clone(), options.timing);
    controller::add_to(&mut app, watches, &settings, options);
    learning::serve(&mut app, listener, buffer);
    app.run().await
}
