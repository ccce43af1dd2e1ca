//! `release`: runs the reconciles with no namespace kept, so that they delete all that was written.

use quintet::app::{App, ReleaseFlags};

use super::controller_flags::ControllerFlags;
use crate::{
    api::{kinds::CALL_RECORD, names::NAME},
    controller,
    watches::Watches,
};

pub async fn run(flags: &ControllerFlags, release: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &flags.common, release).await?;
    let settings = flags.settings(&app);
    let records = app.optional_cache(app.watch(CALL_RECORD));
    let watches = Watches::start(&mut app, records, &settings);
    controller::add_to(&mut app, watches, &settings, flags.options(None));
    app.run().await
}
