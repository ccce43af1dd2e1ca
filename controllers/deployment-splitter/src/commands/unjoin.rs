//! `unjoin`: drains a member, and then removes what `join` has made.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quintet::{
    app::print,
    client::Cluster,
    meta::{Key, Kind, Meta, MetaOnly, kinds},
    outcome::Result,
    parse::{parse_duration, parse_name},
};
use serde_json::json;

use super::{flags::MemberFlags, wait::wait};
use crate::{
    api::{
        names::{
            ACCOUNT_LABEL, MEMBER_NAMESPACE, NAME, PROFILE_ANNOTATION, TOKEN_ISSUED_ANNOTATION,
        },
        split::{CachedSplit, DEPLOYMENT_SPLIT},
        target::{CachedTarget, SYNC_TARGET},
    },
    member::{cluster_identity, kubeconfig_store::secret_key},
    model::member::joined,
    plan::{joining, progress},
};

#[derive(clap::Args)]
pub struct Options {
    /// The name of the member
    #[arg(value_parser = parse_name)]
    name: String,
    /// Leave the member's account and rights as they are, as for a cluster that no longer exists
    #[arg(long, conflicts_with_all = ["member_context", "member_kubeconfig"])]
    hub_only: bool,
    /// How long to wait for the drain
    #[arg(long, default_value = "10m", value_parser = parse_duration, value_name = "TIME")]
    timeout: Duration,
    #[command(flatten)]
    clusters: MemberFlags,
}

/// Removes the member. It may be run again after any failure.
pub async fn unjoin(options: Options) -> anyhow::Result<()> {
    let name = &options.name;
    let (hub, namespace) = options.clusters.connect_to_hub().await?;
    let target: Option<CachedTarget> = hub.get(SYNC_TARGET, &Key::global(name)).await?;
    let meta = target
        .as_ref()
        .map(|target| target.meta.clone())
        .unwrap_or_default();
    if let Some(profile) = meta.annotation(PROFILE_ANNOTATION) {
        anyhow::bail!(
            "{name} is made from the ClusterProfile {profile}; drain it, take the list of namespaces off that profile, and then run this again"
        );
    }
    let joined = joined(&meta)?;
    let account = match &joined {
        Some(joined) => joined.account.clone(),
        None => joining::account_name(&cluster_identity(&hub).await?, name),
    };
    let secret = hub
        .get_meta(kinds::SECRET, &secret_key(&namespace, name))
        .await?;
    let mut is_known = target.is_some() || secret.is_some();
    let mut member = None;
    if !options.hub_only {
        let flags = options
            .clusters
            .member()
            .context("give --member-context, --member-kubeconfig or --hub-only")?;
        let cluster = flags.connect(NAME).await.context("the member")?;
        let has_account = cluster
            .exists(
                kinds::SERVICE_ACCOUNT,
                &Key::new(MEMBER_NAMESPACE, &account),
            )
            .await?;
        ensure!(
            has_account || joined.is_none(),
            "that cluster lacks the account {account} of {name}; check the member's context, or give --hub-only"
        );
        is_known |= has_account;
        member = Some(cluster);
    }
    ensure!(
        is_known,
        "there is no member {name}, and nothing is left of one"
    );

    if let Some(target) = &target {
        drain(&hub, target, options.timeout).await?;
        hub.delete(SYNC_TARGET, &meta.key(), &meta.uid).await?;
        print(&format!("drained {name}, and deleted its SyncTarget"))?;
        warn_of_names(&hub, name).await?;
    } else {
        ensure_no_copies(&hub, name).await?;
    }
    match secret {
        Some(secret) if secret.annotation(TOKEN_ISSUED_ANNOTATION).is_some() => {
            delete(&hub, kinds::SECRET, &secret).await?;
        }
        Some(secret) => print(&format!(
            "left Secret {}, which join has not made",
            secret.key()
        ))?,
        None => {}
    }
    match member {
        Some(member) => remove_account(&member, &account).await,
        None => Ok(()),
    }
}

async fn drain(hub: &Cluster, target: &CachedTarget, timeout: Duration) -> anyhow::Result<()> {
    let key = target.meta.key();
    // In the past, so that the drain does not wait for a hub whose clock is behind this machine's.
    let patch =
        json!({"spec": {"evictAfter": Time(target.meta.creation_timestamp.min(Timestamp::now()))}});
    hub.merge(SYNC_TARGET, &key, &patch).await?;
    let drained = async || {
        Ok(progress::of_drain(
            hub.get(SYNC_TARGET, &key).await?.as_ref(),
        ))
    };
    wait(timeout, drained).await.with_context(|| {
        format!("nothing is removed, and the drain goes on; to end it, take spec.evictAfter off SyncTarget {key}")
    })
}

/// A SyncTarget that was deleted by hand is still being emptied, which takes the account.
async fn ensure_no_copies(hub: &Cluster, name: &str) -> anyhow::Result<()> {
    for split in hub.list::<CachedSplit>(DEPLOYMENT_SPLIT, "", "").await? {
        let mut placements = split.status.placements.iter();
        ensure!(
            !placements.any(|placement| placement.target == name && placement.may_have_a_copy()),
            "the split {} may still have a copy in {name}; run this again once it has none",
            split.meta.key()
        );
    }
    Ok(())
}

async fn warn_of_names(hub: &Cluster, name: &str) -> Result<()> {
    for split in hub.list::<CachedSplit>(DEPLOYMENT_SPLIT, "", "").await? {
        if split
            .spec
            .as_ref()
            .is_ok_and(|spec| joining::names_member(spec, name))
        {
            eprintln!(
                "note: the split {} names {name}, and is not Ready until you take that out",
                split.meta.key()
            );
        }
    }
    Ok(())
}

/// The namespaces of applications stay, with any volume claims in them.
async fn remove_account(member: &Cluster, account: &str) -> anyhow::Result<()> {
    let selector = format!("{ACCOUNT_LABEL}={account}");
    for kind in joining::OWN_KINDS {
        for object in member.list::<MetaOnly>(kind, "", &selector).await? {
            delete(member, kind, &object.metadata).await?;
        }
    }
    let accounts: Vec<MetaOnly> = member
        .list(kinds::SERVICE_ACCOUNT, MEMBER_NAMESPACE, "")
        .await?;
    if accounts
        .iter()
        .all(|account| account.metadata.name == "default")
        && let Some(namespace) = member
            .get_meta(kinds::NAMESPACE, &Key::global(MEMBER_NAMESPACE))
            .await?
        && namespace.label(ACCOUNT_LABEL).is_some()
        && !namespace.is_deleting()
    {
        delete(member, kinds::NAMESPACE, &namespace).await?;
    }
    Ok(())
}

async fn delete(cluster: &Cluster, kind: Kind, object: &Meta) -> anyhow::Result<()> {
    cluster.delete(kind, &object.key(), &object.uid).await?;
    print(&format!("deleted {} {}", kind.name, object.key()))
}
