//! The flags with which the commands that people run find their clusters.

use std::ffi::OsString;

use anyhow::{Context, bail};
use quintet::{
    app::ClusterFlags,
    client::Cluster,
    meta::{MetaOnly, kinds},
    parse::parse_name,
};

use crate::api::names::NAME;

/// The hub, and a namespace of applications there.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct NamespaceFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl NamespaceFlags {
    /// Returns the hub and the namespace.
    pub async fn connect(&self) -> anyhow::Result<(Cluster, String)> {
        let namespace = match &self.namespace {
            Some(namespace) => namespace.clone(),
            None => self.cluster.client_config().await?.default_namespace,
        };
        Ok((self.cluster.connect(NAME).await?, namespace))
    }
}

/// The hub, and one member.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct MemberFlags {
    /// The context in which you administer the member. The hub's is --context
    #[arg(long, value_name = "CONTEXT")]
    member_context: Option<String>,
    /// The member's kubeconfig, if that is not the hub's
    #[arg(long, value_name = "FILE")]
    member_kubeconfig: Option<OsString>,
    /// The controller's namespace on the hub [default: where its chart is installed]
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    #[command(flatten)]
    hub: ClusterFlags,
}

impl MemberFlags {
    /// Returns the hub, and the controller's namespace there.
    pub async fn connect_to_hub(&self) -> anyhow::Result<(Cluster, String)> {
        let hub = self.hub.connect(NAME).await.context("the hub")?;
        if let Some(namespace) = &self.namespace {
            return Ok((hub, namespace.clone()));
        }
        let selector =
            format!("app.kubernetes.io/name={NAME},app.kubernetes.io/component=controller");
        let accounts: Vec<MetaOnly> = hub.list(kinds::SERVICE_ACCOUNT, "", &selector).await?;
        match accounts.as_slice() {
            [account] => Ok((hub, account.metadata.namespace.clone())),
            [] => bail!(
                "the chart is not installed on the hub; check --context, or give the controller's --namespace"
            ),
            _ => bail!("the hub has several controllers; give the --namespace of one"),
        }
    }

    /// The member's flags, if any were given.
    pub fn member(&self) -> Option<ClusterFlags> {
        if self.member_context.is_none() && self.member_kubeconfig.is_none() {
            return None;
        }
        Some(
            self.hub
                .beside(self.member_kubeconfig.clone(), self.member_context.clone()),
        )
    }
}

/// Reads a name, which may follow one of the `spellings` of its kind as it does for kubectl.
pub fn parse_object_name(text: &str, spellings: &[&str]) -> Result<String, String> {
    let Some((kind, name)) = text.trim().split_once('/') else {
        return Ok(text.trim().into());
    };
    let kind = kind
        .split('.')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    if !spellings.contains(&kind.trim_end_matches('s')) {
        return Err(format!(
            "must be a name, or {}/NAME; a namespace goes in -n",
            spellings[0]
        ));
    }
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_follow_its_own_kind_and_no_other() {
        let parse = |text| parse_object_name(text, &["deploy", "deployment"]).ok();
        for text in [
            "web",
            "deploy/web",
            "Deployment/web",
            "deployments.apps/web",
        ] {
            assert_eq!(parse(text).as_deref(), Some("web"), "{text}");
        }
        assert_eq!([parse("service/web"), parse("shop/web")], [None, None]);
    }
}
