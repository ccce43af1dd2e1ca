//! The notices that the licences of an image's components ask to be passed on.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Context, Result};
use spdx::{Expression, LicenseId};

use crate::component::Component;

/// Lists the third parties' components, and then each distinct notice once, under the names of the
/// components that have it.
pub fn text(name: &str, components: &[Component]) -> Result<String> {
    let mut text = format!("The image of {name} holds these works of others.\n\n");
    let mut holders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for component in components.iter().filter(|component| !component.is_own) {
        let repository = component.repository.as_deref().unwrap_or(&component.purl);
        let Component {
            name,
            version,
            license,
            ..
        } = component;
        writeln!(text, "{name} {version} ({license}) {repository}")?;
        for notice in notices_of(component).with_context(|| format!("the licence of {name}"))? {
            holders.entry(notice.trim_end()).or_default().push(name);
        }
    }
    let rule = "=".repeat(80);
    for (notice, mut names) in holders {
        names.dedup();
        writeln!(text, "\n{rule}\n{}\n{rule}\n\n{notice}", names.join(", "))?;
    }
    Ok(text)
}

/// A component that comes with no notice gets the standard text of each licence that it names.
fn notices_of(component: &Component) -> Result<Vec<&str>> {
    if !component.notices.is_empty() {
        return Ok(component.notices.iter().map(String::as_str).collect());
    }
    Expression::parse(&component.license)?
        .requirements()
        .map(|requirement| requirement.req.license.id().map(LicenseId::text))
        .collect::<Option<_>>()
        .context("it has neither a file nor a standard text")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn component(name: &str, license: &str, notices: &[&str]) -> Component {
        Component {
            notices: notices.iter().map(|&notice| notice.into()).collect(),
            ..Component::generic(name, "1.0.0", license, "https://example.com")
        }
    }

    #[test]
    fn a_shared_notice_stands_once_under_every_holder() -> Result<()> {
        let components = [
            component("bytes", "MIT", &["Shared terms\n", "Terms of bytes"]),
            component("hyper", "MIT", &["Shared terms"]),
        ];
        let text = text("program", &components)?;
        assert_eq!(text.matches("Shared terms").count(), 1);
        assert!(text.contains("\nbytes, hyper\n") && text.contains("Terms of bytes"));
        Ok(())
    }

    #[test]
    fn a_component_with_no_file_gets_the_standard_text_or_is_refused() -> Result<()> {
        let standard = text("program", &[component("kube", "Apache-2.0", &[])])?;
        assert!(standard.contains("Version 2.0, January 2004"));
        assert!(text("program", &[component("other", "LicenseRef-own", &[])]).is_err());
        Ok(())
    }
}
