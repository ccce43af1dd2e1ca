//! Every test that needs a cluster, in a folder for each level. Each module lists its tests, with
//! what they need, in a function `tests`.

mod api;
mod chaos;
mod external;
mod node;
mod runner;

use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    let levels = [
        chaos::tests(),
        api::tests(),
        external::tests(),
        node::tests(),
    ];
    runner::run(levels.into_iter().flatten().collect())
}
