//! Reads what the caches know of each member, for one workload.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use quintet::{
    cache::Scope,
    meta::Owner,
    outcome::{Error, Next, Result},
};

use super::{Form, Spreader};
use crate::{
    api::target::{Managed, NAMESPACES_ANNOTATION, granted_namespaces},
    member::{Reach, Session},
    model::template::Template,
    plan::{Contact, MemberView, Membership, Record, Workload},
};

/// A member's answer brings a pass. The end of the wait for one does not.
const RECHECK: Duration = Duration::from_secs(1);
/// A member that has left is watched only while a workload keeps asking for it.
const FORMER_RECHECK: Duration = Duration::from_secs(10);

/// By member, for those that can be read.
pub type Sessions = BTreeMap<String, Arc<Session>>;

pub(super) struct Subject<'a> {
    pub owner: &'a Owner,
    pub form: Form<'a>,
    pub record: &'a Record<'a>,
    pub template: Option<&'a Template>,
    /// `None` while it is being deleted.
    pub workload: Option<&'a Workload<'a>>,
}

impl Subject<'_> {
    pub fn template_uid(&self) -> &str {
        self.template.map_or("", |template| &template.meta.uid)
    }

    /// Whether we put the workload into a member ourselves. A syncer cleans up after a leaf that it carried.
    fn is_placed_in(&self, member: &str) -> bool {
        let is_pushed = match self.form {
            Form::Split => true,
            Form::Root(leaves) => matches!(leaves.get(member), Some(None)),
        };
        is_pushed && self.record.placement(member).is_some()
    }
}

impl Spreader {
    /// A view of each SyncTarget, and of each deleted one where the workload may still have a copy.
    pub(super) async fn survey(
        &self,
        subject: &Subject<'_>,
    ) -> Result<(Vec<MemberView>, Sessions)> {
        let mut targets = self.members.targets.list(None)?;
        targets.retain(|(_, target)| !target.meta.is_deleting());
        let mut members: BTreeMap<&str, Option<&Managed>> = targets
            .iter()
            .map(|(key, target)| (key.name.as_str(), Some(&**target)))
            .collect();
        for placement in subject.record.placements {
            let name = placement.target.as_str();
            if !members.contains_key(name)
                && placement.may_have_a_copy()
                && subject.is_placed_in(name)
            {
                self.members.connect_to_former(name).await?;
                members.insert(name, None);
            }
        }
        let mut sessions = Sessions::new();
        // Every member is looked at before any failure counts, so that adoptions run side by side.
        let views: Vec<_> = members
            .into_iter()
            .map(|(name, target)| self.view(subject, name, target, &mut sessions))
            .collect();
        Ok((
            views
                .into_iter()
                .filter_map(Result::transpose)
                .collect::<Result<_>>()?,
            sessions,
        ))
    }

    fn view(
        &self,
        subject: &Subject,
        name: &str,
        target: Option<&Managed>,
        sessions: &mut Sessions,
    ) -> Result<Option<MemberView>> {
        let key = &subject.owner.key;
        let granted = target.map_or(Ok(Scope::NONE), |target| granted_namespaces(&target.meta));
        let is_placed = subject.is_placed_in(name);
        let membership = match &granted {
            _ if target.is_none() => Membership::Deleted,
            Ok(granted) if granted.contains(&key.namespace) => Membership::Granted,
            // A list that cannot be read takes nothing away.
            Err(_) if is_placed => Membership::Granted,
            _ => Membership::Withdrawn,
        };
        let spec = target
            .and_then(|target| target.spec.clone().ok())
            .unwrap_or_default();
        let Reach {
            contact,
            connection,
            last_seen,
        } = self.members.reach(name, key);
        let mut view = MemberView {
            name: name.into(),
            labels: target
                .map(|target| target.meta.labels.to_map())
                .unwrap_or_default(),
            membership,
            cordoned: spec.unschedulable,
            evict_after: spec.evict_after.map(|time| time.0),
            has_ever_answered: target
                .is_some_and(|target| target.status.last_syncer_heartbeat_time.is_some()),
            contact,
            last_seen,
            ..MemberView::default()
        };
        match (granted, connection) {
            _ if carry_by_syncer(subject, target, &mut view) => {}
            (Err(error), _) if !matches!(view.contact, Contact::Down { .. }) => {
                view.contact = Contact::Denied(error)
            }
            _ if membership != Membership::Granted && !is_placed => {
                return Ok(subject.record.placement(name).is_none().then_some(view));
            }
            (Ok(granted), Some(connection)) => {
                let session = connection.session(&key.namespace, &granted);
                match session.problem() {
                    Some(problem) if problem.next == Next::Requeue => {
                        view.contact = Contact::Connecting
                    }
                    Some(_) if connection.lacks(&key.namespace) => {
                        let message = format!("it has no namespace {}", key.namespace);
                        view.contact = Contact::Denied(Error::wait("NoNamespace", message));
                        view.lacks_namespace = true;
                    }
                    Some(problem) => view.contact = Contact::Denied(problem),
                    None => {
                        view.server = Some(connection.server.clone());
                        view.room = subject
                            .template
                            .and_then(|template| connection.room(key, template));
                        read_copy(subject, &session, &mut view)?;
                        sessions.insert(name.into(), session);
                    }
                }
            }
            _ => {}
        }
        if view.contact == Contact::Connecting {
            self.queues.add_after(key, RECHECK);
        } else if view.membership != Membership::Granted {
            self.queues.add_after(key, FORMER_RECHECK);
        }
        Ok(Some(view))
    }
}

/// Fills in `view` from the member's caches.
fn read_copy(subject: &Subject, session: &Arc<Session>, view: &mut MemberView) -> Result<()> {
    let Subject {
        owner,
        form,
        template,
        workload,
        ..
    } = *subject;
    let copy_name = form.copy_name(
        template.map_or("", |template| &template.meta.name),
        &view.name,
    );
    let may_adopt = workload
        .is_some_and(|it| it.choices.adopt && it.targets.find(&view.name, &view.labels).is_some())
        && view.membership == Membership::Granted
        && !owner.paused;
    if may_adopt && !session.has_adopted(owner, &copy_name, subject.template_uid()) {
        return Err(Error::requeue(
            "Connecting",
            format!("looking for a Deployment to adopt in {}", view.name),
        ));
    }
    // The order first: one that lands between the two reads must count as still in flight.
    view.order = session.last_order(&owner.key);
    view.copy = session.progress(owner, &copy_name, subject.template_uid())?;
    view.rival = session.rival(&owner.key)?;
    view.cluster_id = session.cluster_id(&owner.key.namespace)?;
    Ok(())
}

/// Fills in `view` from the leaf, if another program carries that to the member. Says whether one does.
fn carry_by_syncer(subject: &Subject, target: Option<&Managed>, view: &mut MemberView) -> bool {
    let (Form::Root(leaves), Some(target), Contact::NoKubeconfig(why)) =
        (subject.form, target, &view.contact)
    else {
        return false;
    };
    // kcp's own SyncTargets have no annotation, and we write nothing into them.
    let is_granted = view.membership == Membership::Granted
        || target.meta.annotation(NAMESPACES_ANNOTATION).is_none();
    let leaf = leaves.get(&view.name);
    if why.reason != "NoKubeconfig" || !is_granted || matches!(leaf, Some(None)) {
        return false;
    }
    view.membership = Membership::Granted;
    view.contact = Contact::Up(Duration::MAX);
    view.copy = leaf.cloned().flatten();
    true
}
