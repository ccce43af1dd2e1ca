//! `join`: makes a cluster a member. To repeat it only adds: namespaces, rights and labels.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{
    Config,
    config::{AuthInfo, Cluster as ClusterEntry},
};
use quintet::{
    app::print,
    cache::Scope,
    client::Cluster,
    meta::{Key, Labels, json, kinds},
    outcome::Result,
    parse::{parse_duration, parse_list, parse_name, parse_url},
};
use serde_json::json;

use super::{flags::MemberFlags, manifests::to_yaml, wait::wait};
use crate::{
    api::{
        names::{
            JOINED_ANNOTATION, KUBECONFIG_KEY, MEMBER_NAMESPACE, NAME, NAMESPACES_ANNOTATION,
            TOKEN_ISSUED_ANNOTATION,
        },
        split::{CachedSplit, DEPLOYMENT_SPLIT},
        target::{CachedTarget, SYNC_TARGET},
    },
    controller::pod_security_labels,
    member::{
        cluster_identity, create_if_absent, kubeconfig,
        kubeconfig_store::{Secret, secret_key},
    },
    model::{
        credential::Credential,
        dependencies::OptIns,
        member::{granted_namespaces, joined},
    },
    plan::{
        joining::{self, Manifest},
        member_conditions::TOKEN_LIFETIME,
        progress::{self, Progress},
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// The name of the member, which its SyncTarget gets
    #[arg(value_parser = parse_name)]
    name: String,
    /// The namespaces in which the hub may write, separated by commas, or *
    #[arg(long, value_parser = parse_namespaces)]
    namespaces: Scope,
    /// Labels for the SyncTarget, such as tier=edge,region=eu
    #[arg(long, value_parser = parse_labels)]
    labels: Option<Labels>,
    /// The address at which the controller reaches the member [default: as in your kubeconfig]
    #[arg(long, value_parser = parse_server, value_name = "URL")]
    server: Option<String>,
    /// Also let the hub write Secrets
    #[arg(long)]
    copy_secrets: bool,
    /// Also let the hub write Roles and RoleBindings, and so grant any right within the namespaces
    #[arg(long)]
    copy_roles: bool,
    /// Print the manifests of one cluster or of both, and change nothing. They hold no credential
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "both", value_name = "CLUSTER")]
    print: Option<Part>,
    /// How long to wait for the controller to connect
    #[arg(long, default_value = "1m", value_parser = parse_duration, value_name = "TIME")]
    timeout: Duration,
    #[command(flatten)]
    clusters: MemberFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Member,
    Hub,
    Both,
}

/// What one `join` writes, apart from the kubeconfig.
struct Plan {
    account: Key,
    in_member: Vec<Manifest>,
    target: Manifest,
    is_draining: bool,
}

/// Joins the member, or prints the manifests that would.
pub async fn join(options: Options) -> anyhow::Result<()> {
    let (hub, namespace) = options.clusters.connect_to_hub().await?;
    ensure!(
        options.namespaces == Scope::All || !options.namespaces.contains(&namespace),
        "nothing is ever copied from {namespace}, which is the controller's own namespace"
    );
    let plan = plan(&hub, &options).await?;
    if let Some(part) = options.print {
        return print(&describe(&plan, part)?);
    }
    let flags = options
        .clusters
        .member()
        .context("give --member-context or --member-kubeconfig")?;
    let member = flags.connect(NAME).await.context("the member")?;
    ensure!(
        cluster_identity(&member).await? != cluster_identity(&hub).await?,
        "that is the hub itself, where each template has its copy's name"
    );
    let secret = secret_key(&namespace, &options.name);
    let stored = stored_config(&hub, &secret).await?;
    let entry = cluster_entry(&flags.client_config().await?, stored, &options)
        .with_context(|| format!("Secret {secret}"))?;

    wait(options.timeout, async || namespace_is_free(&member).await).await?;
    for manifest @ Manifest { kind, key, object } in &plan.in_member {
        if *kind == kinds::NAMESPACE {
            create_if_absent(&member, manifest).await?;
        } else {
            member.apply(*kind, key, object).await?;
        }
    }
    let token = member.request_token(&plan.account, TOKEN_LIFETIME).await?;
    let server = entry.server.clone().unwrap_or_default();
    store_kubeconfig(&hub, &secret, entry, &token).await?;
    // A merge, and not an apply, keeps the labels of an earlier join.
    create_if_absent(&hub, &plan.target).await?;
    hub.merge(SYNC_TARGET, &plan.target.key, &plan.target.object)
        .await?;

    let expiry = Credential::of_token(&token).map(|token| Time(token.expires));
    let connected = async || {
        let target: Option<CachedTarget> = hub.get(SYNC_TARGET, &plan.target.key).await?;
        Ok(progress::of_joined(target.as_ref(), expiry.as_ref()))
    };
    wait(options.timeout, connected).await.with_context(|| {
        format!("all is in place, but the controller is not connected to {server}; if it reaches the member at another address, give --server")
    })?;
    if plan.is_draining {
        eprintln!(
            "note: {} gets no replicas until you take spec.evictAfter off its SyncTarget",
            options.name
        );
    }
    print(&format!(
        "{} has joined, as the account {}",
        options.name, plan.account
    ))
}

/// Done unless an `unjoin` has only just deleted the account's namespace.
async fn namespace_is_free(member: &Cluster) -> Result<Progress> {
    let namespace = member
        .get_meta(kinds::NAMESPACE, &Key::global(MEMBER_NAMESPACE))
        .await?;
    if namespace.is_some_and(|namespace| namespace.is_deleting()) {
        return Ok(Progress::Waiting(format!(
            "the member is deleting {MEMBER_NAMESPACE}"
        )));
    }
    Ok(Progress::Done)
}

async fn plan(hub: &Cluster, options: &Options) -> anyhow::Result<Plan> {
    let name = &options.name;
    let existing: Option<CachedTarget> = hub.get(SYNC_TARGET, &Key::global(name)).await?;
    let spec = existing
        .as_ref()
        .and_then(|target| target.spec.as_ref().ok());
    let is_draining = spec.is_some_and(|spec| spec.evict_after.is_some());
    let meta = existing.map(|target| target.meta).unwrap_or_default();
    ensure!(!meta.is_deleting(), "SyncTarget {name} is being deleted");
    let scope = joining::union(&granted_namespaces(&meta)?, &options.namespaces);
    let earlier = joined(&meta)?;
    if earlier.is_none() {
        let splits: Vec<CachedSplit> = hub.list(DEPLOYMENT_SPLIT, "", "").await?;
        let granted = OptIns {
            secrets: options.copy_secrets,
            roles: options.copy_roles,
        };
        joining::check_nothing_is_lost(name, &splits, granted).map_err(anyhow::Error::msg)?;
    }
    let mut joined = earlier.unwrap_or_default();
    if joined.account.is_empty() {
        joined.account = joining::account_name(&cluster_identity(hub).await?, name);
    }
    joined.copy_secrets |= options.copy_secrets;
    joined.copy_roles |= options.copy_roles;

    let mut in_member = Vec::new();
    let mut list = "*".to_owned();
    if let Scope::Namespaces(namespaces) = &scope {
        list = namespaces.join(",");
        for namespace in namespaces {
            in_member.push(joining::namespace(
                namespace,
                pod_security_labels(hub, namespace).await?,
            )?);
        }
    }
    in_member.extend(joining::account_and_rights(&joined, &scope)?);
    let annotations = [
        (NAMESPACES_ANNOTATION.into(), list),
        (JOINED_ANNOTATION.into(), json::encode(&joined)?.to_string()),
    ];
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        labels: options.labels.clone(),
        annotations: Some(annotations.into()),
        ..ObjectMeta::default()
    };
    // The spec is left empty, so that a cordon or a drain stays as it is.
    let target = json!({"apiVersion": SYNC_TARGET.api_version, "kind": SYNC_TARGET.name, "metadata": metadata, "spec": {}});
    Ok(Plan {
        account: Key::new(MEMBER_NAMESPACE, &joined.account),
        in_member,
        is_draining,
        target: Manifest::new(SYNC_TARGET, Key::global(name), &target)?,
    })
}

fn describe(plan: &Plan, part: Part) -> anyhow::Result<String> {
    let mut parts = vec![
        "# Once these are applied, run join without --print, which stores a token on the hub."
            .to_owned(),
    ];
    if part != Part::Hub {
        parts.extend(["# For the member:".into(), to_yaml(&plan.in_member)?]);
    }
    if part != Part::Member {
        parts.extend(["# For the hub:".into(), to_yaml([&plan.target])?]);
    }
    Ok(parts.join("\n"))
}

/// The settings in the member's kubeconfig on the hub, if it has one that can be read.
async fn stored_config(hub: &Cluster, key: &Key) -> anyhow::Result<Option<Config>> {
    let Some(Secret { metadata, data }) = hub.get(kinds::SECRET, key).await? else {
        return Ok(None);
    };
    if let Some(owner) = metadata.owner_references.first() {
        bail!(
            "Secret {key} belongs to the {} {}, which would write it back",
            owner.kind,
            owner.name
        );
    }
    let parsed = data
        .get(KUBECONFIG_KEY)
        .map(|bytes| kubeconfig::parse(&bytes.0, true));
    Ok(match parsed {
        Some(Ok(parsed)) => kubeconfig::load(parsed, None).await.ok(),
        _ => None,
    })
}

/// How the controller reaches the member. An address that is `stored` was right for the controller,
/// so only `--server` replaces it.
fn cluster_entry(
    own: &Config,
    stored: Option<Config>,
    options: &Options,
) -> anyhow::Result<ClusterEntry> {
    let mut config = own.clone();
    config.proxy_url = None;
    if let Some(stored) = stored {
        ensure!(
            stored.root_cert == own.root_cert,
            "it leads to a cluster with another CA; check the member's context, or choose another \
             name. If the member's CA has changed, delete that Secret first"
        );
        config = stored;
    }
    let certificates = config.root_cert.map(|certificates| {
        let blocks = certificates
            .iter()
            .map(|der| pem::Pem::new("CERTIFICATE", der.clone()));
        BASE64_STANDARD.encode(pem::encode_many(&blocks.collect::<Vec<_>>()))
    });
    Ok(ClusterEntry {
        server: Some(
            options
                .server
                .clone()
                .unwrap_or(config.cluster_url.to_string()),
        ),
        certificate_authority_data: certificates,
        tls_server_name: config.tls_server_name,
        insecure_skip_tls_verify: config.accept_invalid_certs.then_some(true),
        proxy_url: config.proxy_url.map(|url| url.to_string()),
        ..ClusterEntry::default()
    })
}

async fn store_kubeconfig(
    hub: &Cluster,
    key: &Key,
    cluster: ClusterEntry,
    token: &str,
) -> Result<()> {
    let user = AuthInfo {
        token: Some(token.into()),
        ..AuthInfo::default()
    };
    let text = kubeconfig::to_text(&kubeconfig::single(cluster, user))?;
    let secret = k8s_openapi::api::core::v1::Secret {
        metadata: ObjectMeta {
            name: Some(key.name.clone()),
            annotations: Some(
                [(TOKEN_ISSUED_ANNOTATION.into(), Timestamp::now().to_string())].into(),
            ),
            ..ObjectMeta::default()
        },
        data: Some([(KUBECONFIG_KEY.into(), ByteString(text.into()))].into()),
        ..Default::default()
    };
    hub.apply(kinds::SECRET, key, &json::encode(&secret)?)
        .await?;
    Ok(())
}

fn parse_namespaces(text: &str) -> Result<Scope, String> {
    let scope = Scope::parse(text)?;
    if let Scope::Namespaces(names) = &scope {
        if names.is_empty() {
            return Err("must name a namespace".into());
        }
        if let Some(name) = names
            .iter()
            .find(|name| name.starts_with("kube-") || *name == MEMBER_NAMESPACE)
        {
            return Err(format!("nothing is ever copied to {name}"));
        }
    }
    Ok(scope)
}

fn parse_labels(text: &str) -> Result<Labels, String> {
    let pair = |item: &String| {
        let (name, value) = item
            .split_once('=')
            .ok_or("must be pairs such as tier=edge")?;
        Ok((name.into(), value.into()))
    };
    parse_list(text)?.iter().map(pair).collect()
}

fn parse_server(text: &str) -> Result<String, String> {
    Ok(parse_url(text, "https")?.to_string())
}
