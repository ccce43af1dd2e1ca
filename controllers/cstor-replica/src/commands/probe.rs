//! `probe`: the engine's liveness probe.

use jiff::Timestamp;

use super::pool_flags::PoolFlags;
use crate::engine::Engine;

/// Fails if the engine or its pool hangs. A pool that is not imported passes, since no restart would
/// import it.
pub async fn run(flags: &PoolFlags) -> anyhow::Result<()> {
    let engine = Engine::new(flags.pool()?.name);
    if engine.has_pool().await? {
        engine.write_timestamp(Timestamp::now()).await?;
    }
    Ok(())
}
