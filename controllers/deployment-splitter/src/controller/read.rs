//! Observes the members for one workload, from their caches.

use std::{collections::BTreeMap, sync::Arc};

use quintet::{
    cache::SyncState,
    meta::Owner,
    outcome::{Error, Result},
};

use super::context::Context;
use crate::{
    api::{Reason, target::CachedTarget},
    member::{Access, Connection, Session},
    model::{
        dependencies::DependencyName,
        leaves::Form,
        member::{Contact, ObservedMember},
        template::Template,
        workload::{Record, Workload},
    },
    plan::{
        live::Found,
        membership,
        observation::{self, Observation},
    },
};

/// The members, as one workload finds them.
#[derive(Default)]
pub struct Members {
    pub observed: Vec<ObservedMember>,
    pub connected: ConnectedMembers,
}

/// The members that can be read and written, by name.
pub type ConnectedMembers = BTreeMap<String, ConnectedMember>;

/// A member that can be read and written, with the session of the workload's namespace.
pub struct ConnectedMember {
    pub connection: Arc<Connection>,
    pub session: Arc<Session>,
}

/// Observes the members for a workload that is to be placed. The workload exists, so any tombstone
/// of an earlier workload of its name is dropped.
pub async fn members(
    context: &Context,
    workload: &Workload<'_>,
    form: Form<'_>,
) -> Result<Members> {
    context.tombstones.remove(&workload.owner.key);
    let observer = Observer {
        context,
        owner: workload.owner,
        form,
        record: &workload.record,
        template: Some(&workload.source.template),
        workload: Some(workload),
    };
    observer.observe_all().await
}

/// Observes the members for a workload that is being deleted, whose template may be gone.
pub async fn members_for_deletion(
    context: &Context,
    owner: &Owner,
    record: &Record<'_>,
    template: Option<&Template>,
) -> Result<Members> {
    let observer = Observer {
        context,
        owner,
        form: Form::Split,
        record,
        template,
        workload: None,
    };
    observer.observe_all().await
}

/// Observes the members for one workload.
struct Observer<'a> {
    context: &'a Context,
    owner: &'a Owner,
    form: Form<'a>,
    record: &'a Record<'a>,
    template: Option<&'a Template>,
    /// `None` while the workload is being deleted.
    workload: Option<&'a Workload<'a>>,
}

impl Observer<'_> {
    /// Observes each SyncTarget, and each former member in which the workload may still have a
    /// copy.
    async fn observe_all(&self) -> Result<Members> {
        let mut targets = BTreeMap::new();
        for (key, target) in self.context.members.targets.cache.list(None)? {
            if !target.meta.is_deleting() {
                targets.insert(key.name.clone(), Some(target));
            }
        }
        for name in observation::members_with_copies(self.form, self.record) {
            if !targets.contains_key(name) {
                self.context.connector.connect_to_former(name).await?;
                targets.insert(name.into(), None);
            }
        }

        let mut members = Members::default();
        // Every member is observed before any failure counts, so that adoptions run side by side.
        let results: Vec<_> = targets
            .iter()
            .map(|(name, target)| self.observe(name, target.as_deref(), &mut members.connected))
            .collect();
        for result in results {
            members.observed.extend(result?);
        }
        Ok(members)
    }

    /// Observes one member. Returns `None` for a member that is [`Observation::Omitted`].
    fn observe(
        &self,
        name: &str,
        target: Option<&CachedTarget>,
        connected: &mut ConnectedMembers,
    ) -> Result<Option<ObservedMember>> {
        let key = &self.owner.key;
        let access = self.context.members.access(name, key);
        let mut member = self.describe(name, target, &access);
        let target = target.map(|target| &target.meta);
        match observation::choose(&member, target, self.form, self.record) {
            Observation::ThroughLeaf(member) => return Ok(Some(*member)),
            Observation::Unused => return Ok(Some(member)),
            Observation::Omitted => return Ok(None),
            Observation::Down => {}
            Observation::Denied(error) => member.contact = Contact::Denied(error),
            Observation::ThroughCaches(granted) => {
                if let Some(connection) = access.connection {
                    let session = connection.session(&key.namespace, &granted);
                    if let Some(problem) = session.problem() {
                        let lacks_namespace = connection.lacks_namespace(&key.namespace);
                        observation::record_problem(
                            &mut member,
                            problem,
                            &key.namespace,
                            lacks_namespace,
                        );
                    } else {
                        self.read_caches(&mut member, &connection, &session)?;
                        connected.insert(
                            name.into(),
                            ConnectedMember {
                                connection,
                                session,
                            },
                        );
                    }
                }
            }
        }
        if let Some(delay) = observation::recheck_after(&member) {
            self.context.workloads.add_after(key, delay);
        }
        Ok(Some(member))
    }

    /// What is known of a member without reading its caches.
    fn describe(
        &self,
        name: &str,
        target: Option<&CachedTarget>,
        access: &Access,
    ) -> ObservedMember {
        let meta = target.map(|target| &target.meta);
        let is_placed = membership::is_placed_in(name, self.form, self.record);
        let spec = target
            .and_then(|target| target.spec.clone().ok())
            .unwrap_or_default();
        ObservedMember {
            name: name.into(),
            labels: meta.map(|meta| meta.labels.to_map()).unwrap_or_default(),
            membership: membership::membership(meta, &self.owner.key.namespace, is_placed),
            cordoned: spec.unschedulable,
            evict_after: spec.evict_after.map(|time| time.0),
            has_ever_answered: target
                .is_some_and(|target| target.status.last_syncer_heartbeat_time.is_some()),
            contact: access.contact.clone(),
            last_seen: access.last_seen,
            ..ObservedMember::default()
        }
    }

    /// Fills in `member` from its caches.
    fn read_caches(
        &self,
        member: &mut ObservedMember,
        connection: &Connection,
        session: &Arc<Session>,
    ) -> Result<()> {
        let key = &self.owner.key;
        let template_name = self.template.map_or("", |template| &template.meta.name);
        let template_uid = self.template.map_or("", |template| &template.meta.uid);
        let copy_name = self.form.copy_name(template_name, &member.name);
        member.server = Some(connection.server().into());
        member.room = self
            .template
            .and_then(|template| connection.room(key, template));

        let may_adopt = self
            .workload
            .is_some_and(|workload| membership::may_adopt(workload, member));
        if may_adopt
            && !connection
                .writer
                .look_to_adopt(session, self.owner, &copy_name, template_uid)
        {
            let message = format!("looking for a Deployment to adopt in {}", member.name);
            return Err(Error::requeue(Reason::Connecting, message));
        }
        // The request is read first: if it lands between the two reads, it must count as still in
        // flight.
        member.request = session.last_request(key);
        member.copy = session.progress(self.owner, &copy_name, template_uid)?;
        member.foreign_copy = session.foreign_copy(key)?;
        member.cluster_id = session.cluster_id(&key.namespace)?;
        match self.workload {
            Some(workload) => read_dependencies(workload, member, session),
            None => Ok(()),
        }
    }
}

/// Fills in which dependencies of `workload` are not copied to `member`, and why.
fn read_dependencies(
    workload: &Workload,
    member: &mut ObservedMember,
    session: &Session,
) -> Result<()> {
    // After a restart, the member's own objects must not be taken for missing ones at first.
    let last = workload.record.placement(&member.name);
    for name in last
        .iter()
        .flat_map(|last| &last.members_own)
        .filter_map(|term| DependencyName::from_term(term))
    {
        if session.dependencies.own_objects(name.kind).sync_state() == SyncState::Syncing {
            return Err(Error::requeue(
                Reason::Connecting,
                format!("listing {}", member.name),
            ));
        }
    }
    for name in workload.source.dependencies.keys() {
        match session
            .dependencies
            .find(&workload.owner.key, name, workload.choices.adopt)
        {
            Some(Found::MembersOwn) => member.members_own.push(name.clone()),
            Some(Found::Forbidden) => member.forbidden.push(name.clone()),
            _ => {}
        }
    }
    Ok(())
}
