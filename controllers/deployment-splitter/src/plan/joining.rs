//! What `join` makes in a member: an account for the hub, and the least rights that it needs.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::{
        core::v1::{Namespace, ServiceAccount},
        rbac::v1::{
            ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
        },
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use quintet::{
    cache::Scope,
    meta::{Key, Kind, Labels, json, kinds, sha256},
    outcome::Result,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    api::{
        names::{ACCOUNT_LABEL, MEMBER_NAMESPACE},
        split::{CachedSplit, Spec},
        target::Joined,
    },
    model::{
        dependencies::{DependencyKind, OptIn, OptIns},
        split::Choices,
        usage::POD_METRICS,
    },
};

const WRITE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
const WRITE_BUT_DELETE: &[&str] = &["get", "list", "watch", "create", "patch"];
const WATCH: &[&str] = &["list", "watch"];

/// The kinds that `unjoin` deletes, by [`ACCOUNT_LABEL`]. The account goes last, since it shows that
/// a cluster is the right one.
pub const OWN_KINDS: [Kind; 5] = [
    kinds::ROLE_BINDING,
    kinds::CLUSTER_ROLE_BINDING,
    kinds::ROLE,
    kinds::CLUSTER_ROLE,
    kinds::SERVICE_ACCOUNT,
];

/// An object to create or apply.
pub struct Manifest {
    pub kind: Kind,
    pub key: Key,
    pub object: Value,
}

impl Manifest {
    /// Fails if `object` cannot be encoded.
    pub fn new(kind: Kind, key: Key, object: &impl Serialize) -> Result<Self> {
        let mut object = json::encode(object)?;
        json::drop_nulls(&mut object);
        Ok(Self { kind, key, object })
    }

    fn of<K: k8s_openapi::Metadata<Ty = ObjectMeta> + Serialize>(object: &K) -> Result<Self> {
        let ObjectMeta {
            namespace, name, ..
        } = object.metadata().clone();
        let key = Key::new(namespace.unwrap_or_default(), name.unwrap_or_default());
        Self::new(Kind::of::<K>(), key, object)
    }
}

/// The name of the account that the hub with this identity has in the member `name`. Each pair has
/// its own, so that to unjoin one takes nothing from another.
pub fn account_name(hub: &str, name: &str) -> String {
    format!("hub-{}", &sha256(format!("{hub}/{name}"))[..8])
}

/// The namespaces that were `granted` and those that are `added`. `join` never takes one away, since
/// that would drain it.
pub fn union(granted: &Scope, added: &Scope) -> Scope {
    match (granted, added) {
        (Scope::Namespaces(granted), Scope::Namespaces(added)) => {
            let names: BTreeSet<&String> = granted.iter().chain(added).collect();
            Scope::Namespaces(names.into_iter().cloned().collect())
        }
        _ => Scope::All,
    }
}

/// Fails if one of the `splits` that run in the member `name` copies more than is `granted`. A member
/// that was joined by hand may have rights that its new account would lack.
pub fn check_nothing_is_lost(
    name: &str,
    splits: &[CachedSplit],
    granted: OptIns,
) -> Result<(), String> {
    for split in splits {
        let mut placements = split.status.placements.iter();
        if placements.any(|placement| placement.target == name && placement.replicas > 0)
            && let Ok(spec) = &split.spec
            && let Some(OptIn { field, flag }) = Choices::of(spec).opt_ins.beyond(granted)
        {
            return Err(format!(
                "the split {} runs in {name} with {field}, so give {flag}",
                split.meta.key()
            ));
        }
    }
    Ok(())
}

/// Whether `spec` picks the member `name` by that name.
pub fn names_member(spec: &Spec, name: &str) -> bool {
    let of_overrides = spec
        .overrides
        .iter()
        .flatten()
        .flat_map(|entry| entry.targets.iter().flatten());
    let waves = spec
        .rollout
        .iter()
        .flat_map(|rollout| rollout.waves.iter().flatten());
    let picked = of_overrides
        .chain(waves.flat_map(|wave| &wave.targets))
        .map(|entry| &entry.name);
    let targets = spec.targets.iter().flatten().map(|target| &target.name);
    targets.chain(picked).flatten().any(|named| named == name)
}

/// A namespace with these `labels`.
pub fn namespace(name: &str, labels: Labels) -> Result<Manifest> {
    Manifest::of(&Namespace {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some(labels).filter(|labels| !labels.is_empty()),
            ..ObjectMeta::default()
        },
        ..Namespace::default()
    })
}

/// The account of `joined`, with its rights in `scope`.
pub fn account_and_rights(joined: &Joined, scope: &Scope) -> Result<Vec<Manifest>> {
    let account = Account(&joined.account);
    let mut manifests = vec![
        namespace(
            MEMBER_NAMESPACE,
            [(ACCOUNT_LABEL.into(), String::new())].into(),
        )?,
        Manifest::of(&ServiceAccount {
            metadata: account.metadata(account.0, Some(MEMBER_NAMESPACE)),
            automount_service_account_token: Some(false),
            ..ServiceAccount::default()
        })?,
    ];
    manifests.extend(account.renewal()?);

    let mut cluster_wide = vec![rule(kinds::NODE, WATCH), rule(kinds::NAMESPACE, WATCH)];
    if *scope == Scope::All {
        cluster_wide.push(rule(kinds::NAMESPACE, &["get", "create"]));
    }
    manifests.extend(account.grant("cluster", cluster_wide, &Scope::All)?);
    manifests.extend(account.grant("copies", rules_for_copies(joined), scope)?);
    Ok(manifests)
}

fn rules_for_copies(joined: &Joined) -> Vec<PolicyRule> {
    let mut rules = vec![
        rule(kinds::DEPLOYMENT, WRITE),
        rule(kinds::REPLICA_SET, WATCH),
        rule(kinds::POD, WATCH),
        rule(POD_METRICS, &["list"]),
        rule(kinds::AUTOSCALER, &["list"]),
    ];
    let opt_ins = OptIns {
        secrets: joined.copy_secrets,
        roles: joined.copy_roles,
    };
    for kind in opt_ins.kinds() {
        let verbs = if kind.holds_data() {
            WRITE_BUT_DELETE
        } else {
            WRITE
        };
        rules.push(rule(kind.kind(), verbs));
    }
    // Kubernetes lets nobody else grant rights that they do not have themselves.
    if opt_ins.allow(DependencyKind::Role) {
        rules.push(rule(kinds::ROLE, &["bind", "escalate"]));
        rules.push(rule(kinds::CLUSTER_ROLE, &["bind"]));
    }
    rules
}

fn rule(kind: Kind, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![kind.group().into()]),
        resources: Some(vec![kind.plural.into()]),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        ..PolicyRule::default()
    }
}

/// The hub's ServiceAccount in a member, by its name.
struct Account<'a>(&'a str);

impl Account<'_> {
    /// The right to issue its own tokens.
    fn renewal(&self) -> Result<[Manifest; 2]> {
        let name = format!("quintet-{}-token", self.0);
        let own_tokens = PolicyRule {
            resources: Some(vec!["serviceaccounts/token".into()]),
            resource_names: Some(vec![self.0.into()]),
            ..rule(kinds::SERVICE_ACCOUNT, &["create"])
        };
        let role = Role {
            metadata: self.metadata(&name, Some(MEMBER_NAMESPACE)),
            rules: Some(vec![own_tokens]),
        };
        Ok([
            Manifest::of(&role)?,
            self.binding(kinds::ROLE, &name, MEMBER_NAMESPACE)?,
        ])
    }

    /// A ClusterRole with these `rules`, bound in `scope`.
    fn grant(&self, purpose: &str, rules: Vec<PolicyRule>, scope: &Scope) -> Result<Vec<Manifest>> {
        let name = format!("quintet-{}-{purpose}", self.0);
        let mut manifests = vec![Manifest::of(&ClusterRole {
            metadata: self.metadata(&name, None),
            rules: Some(rules),
            ..ClusterRole::default()
        })?];
        match scope {
            Scope::All => manifests.push(Manifest::of(&ClusterRoleBinding {
                metadata: self.metadata(&name, None),
                role_ref: role_ref(kinds::CLUSTER_ROLE, &name),
                subjects: Some(self.subjects()),
            })?),
            Scope::Namespaces(namespaces) => {
                for namespace in namespaces {
                    manifests.push(self.binding(kinds::CLUSTER_ROLE, &name, namespace)?);
                }
            }
        }
        Ok(manifests)
    }

    fn binding(&self, role_kind: Kind, name: &str, namespace: &str) -> Result<Manifest> {
        Manifest::of(&RoleBinding {
            metadata: self.metadata(name, Some(namespace)),
            role_ref: role_ref(role_kind, name),
            subjects: Some(self.subjects()),
        })
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject {
            kind: kinds::SERVICE_ACCOUNT.name.into(),
            name: self.0.into(),
            namespace: Some(MEMBER_NAMESPACE.into()),
            api_group: None,
        }]
    }

    fn metadata(&self, name: &str, namespace: Option<&str>) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            namespace: namespace.map(Into::into),
            labels: Some([(ACCOUNT_LABEL.into(), self.0.into())].into()),
            ..ObjectMeta::default()
        }
    }
}

fn role_ref(kind: Kind, name: &str) -> RoleRef {
    RoleRef {
        api_group: kind.group().into(),
        kind: kind.name.into(),
        name: name.into(),
    }
}
