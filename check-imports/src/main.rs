//! Holds the direction of imports in the common crate and in each controller. `make lint` runs it.
//!
//! It reads the source with syn, so it does not see paths that appear only inside a macro call.
//! Test modules are exempt.

mod modules;
mod rules;

use std::{path::Path, process::ExitCode};

use modules::Crate;
use rules::{COMMON_LAYERS, CONTROLLER_LAYERS};

fn main() -> anyhow::Result<ExitCode> {
    let mut roots = vec![(Path::new("shared/src/lib.rs").to_owned(), COMMON_LAYERS)];
    for controller in std::fs::read_dir("controllers")? {
        roots.push((controller?.path().join("src/main.rs"), CONTROLLER_LAYERS));
    }

    let mut code = ExitCode::SUCCESS;
    for (root, layers) in roots {
        let source = Crate::read(&root, &|path| std::fs::read_to_string(path).ok())?;
        for violation in rules::violations(&source, layers) {
            eprintln!("error: {violation}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
