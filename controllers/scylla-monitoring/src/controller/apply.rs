//! Writes the children that a plan wants.

use quintet::{meta::kinds, outcome::Result};

use super::writer::Writer;
use crate::plan::children::Wanted;

/// Writes every child, even after a failure, and returns the first failure.
pub(super) async fn children(writer: &mut Writer<'_>, wanted: Vec<Wanted>) -> Result<()> {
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
