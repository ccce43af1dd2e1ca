//! One pass over a DeploymentSplit: read, plan, write, sum.

use futures::future::join_all;
use jiff::Timestamp;
use quintet::{Children, Controller, Done, Error, Meta, Outcome, Owner, Queue, Referenced, Result};

use super::{
    copy::{Counters, Progress, Template},
    plan::{Member, Share, Standing, count, plan},
};
use crate::{
    api::{
        split::{DEPLOYMENT_SPLIT, Placement, Spec, Status},
        target::granted_namespaces,
    },
    member::Members,
};

pub struct Splitter {
    pub templates: Referenced,
    pub members: Members,
    pub namespace: String,
    pub queue: Queue,
}

/// A member as this split finds it.
struct Site {
    member: Member,
    /// `None` while it cannot be reached.
    copies: Option<Children>,
    progress: Progress,
}

impl Controller for Splitter {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some("quintet.dev/deployment-splitter");

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let template = self.template(meta, spec).await?;
        let sites = self.sites(&owner, status, &template.metadata.name)?;
        let members: Vec<Member> = sites.iter().map(|site| site.member.clone()).collect();
        let shares = plan(&owner.key, spec, &members)?;

        let writes = sites.iter().zip(&shares).map(|(site, share)| site.place(&owner, &template, share.now));
        let results = join_all(writes).await;

        status.selector = template.selector();
        let placements = sites.iter().zip(&shares).zip(&results);
        let placements = placements.filter_map(|((site, share), result)| site.placement(&owner, *share, result));
        summarise(status, &sites, placements.collect());
        results.into_iter().collect::<Result<Vec<_>>>()?;
        let short = status.placements.iter().filter_map(|at| Some(format!("{}: {}", at.target, at.reason.as_ref()?)));
        Ok(match short.collect::<Vec<_>>().as_slice() {
            [] => Done::ready("Available", format!("{} replicas are available", spec.replicas)),
            short => Done::pending("Progressing", short.join("; ")),
        })
    }

    async fn finalize(&self, meta: &Meta, spec: Option<&Spec>, status: &mut Status) -> Outcome {
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let removals =
            self.sites(&owner, status, "")?.into_iter().map(async |Site { member, copies, .. }| match copies {
                Some(copies) => {
                    copies.prune(&owner, &[]).await?;
                    let Some(spec) = spec else { return Ok(()) };
                    copies.remove(&owner, &owner.key.sibling(&spec.template_ref.name)).await
                }
                None if member.held == 0 => Ok(()),
                None => Err(Error::wait(
                    "MemberUnreachable",
                    format!(
                        "{} still runs a copy; if that member is gone for good, delete its SyncTarget",
                        member.name
                    ),
                )),
            });
        join_all(removals).await.into_iter().collect::<Result<()>>()?;
        Ok(Done::nothing())
    }
}

impl Splitter {
    async fn template(&self, split: &Meta, spec: &Spec) -> Result<Template> {
        if split.namespace.starts_with("kube-") || split.namespace == self.namespace {
            return Err(Error::stall(
                "NamespaceRefused",
                "nothing is copied from kube-* or the controller's namespace",
            ));
        }
        let name = &spec.template_ref.name;
        match self.templates.fetch::<Template>(&split.key().sibling(name)).await? {
            None => Err(Error::wait("TemplateNotFound", format!("Deployment {name} does not exist"))),
            Some(template) if template.runs_on_hub() => {
                Err(Error::wait("TemplateHasReplicas", format!("Deployment {name} must have replicas: 0")))
            }
            Some(template) => Ok(template),
        }
    }

    fn sites(&self, owner: &Owner, status: &Status, template: &str) -> Result<Vec<Site>> {
        let (now, mut sites) = (Timestamp::now(), Vec::new());
        for (key, target) in self.members.targets.list(None)? {
            if !granted_namespaces(&target.meta).contains(&owner.key.namespace) {
                continue;
            }
            let found = self.members.copies(&key.name).and_then(|copies| Some((copies.of(owner).ok()?, copies)));
            let (Some((existing, copies)), Ok(spec)) = (found, &target.spec) else {
                // A member that works has only not been connected to yet, as after a restart.
                // Planning without it would give its part of a new split to the others.
                // One that is being deleted is no longer connected to, whatever its status says.
                if target.spec.is_ok()
                    && !target.meta.is_deleting()
                    && quintet::conditions::is_true(&target.status.conditions, "Ready")
                {
                    self.queue.add_after(owner.key.clone(), std::time::Duration::from_secs(1));
                    return Err(Error::reread("Connecting", format!("still connecting to {key}")));
                }
                let held = status.placements.iter().find(|at| at.target == key.name).map_or(0, |at| count(at.replicas));
                let member = Member::new(&target.meta, Standing::Unreachable, held, 0);
                sites.push(Site { member, copies: None, progress: Progress::default() });
                continue;
            };
            let evict_in = spec.evict_after.as_ref().map(|time| time.0.duration_since(now));
            if let Some(delay) = evict_in.filter(jiff::SignedDuration::is_positive) {
                self.queue.add_after(owner.key.clone(), delay.unsigned_abs());
            }
            let standing = match evict_in {
                Some(delay) if !delay.is_positive() => Standing::Draining,
                _ if spec.unschedulable => Standing::Cordoned,
                _ => Standing::Open,
            };
            let current = existing.iter().find(|copy| copy.meta.name == template);
            let progress = current.or(existing.first()).map(|copy| Progress::of(copy)).transpose()?.unwrap_or_default();
            let (held, available) = (count(progress.wanted), count(progress.counters.available_replicas));
            sites.push(Site {
                member: Member::new(&target.meta, standing, held, available),
                copies: Some(copies),
                progress,
            });
        }
        Ok(sites)
    }
}

impl Site {
    /// Says whether it changed the member.
    async fn place(&self, owner: &Owner, template: &Template, replicas: u32) -> Result<bool> {
        let Some(copies) = &self.copies else { return Ok(false) };
        let write = async {
            if replicas == 0 {
                return copies.prune(owner, &[]).await.map(|()| self.member.held > 0);
            }
            let changed = copies.apply(owner, template.metadata.key(), template.copy(replicas)).await?;
            // The copy of an earlier template runs until this one can take over.
            let current = copies.cache().get(&template.metadata.key())?;
            if current.is_some_and(|copy| Progress::of(&copy).is_ok_and(|progress| progress.is_complete())) {
                copies.prune(owner, &[&template.metadata.name]).await?;
            }
            Ok(changed)
        };
        write.await.map_err(|error| error.context(&self.member.name))
    }

    /// What the copy ran before a write says nothing about the spec that it has now.
    fn placement(&self, owner: &Owner, share: Share, written: &Result<bool>) -> Option<Placement> {
        let replicas =
            if owner.paused || written.as_ref().is_err_and(was_refused) { self.member.held } else { share.now };
        let reason = match written {
            Err(error) => Some(error.reason),
            Ok(_) if replicas == 0 => return None,
            Ok(_) if self.copies.is_none() => Some("Unreachable"),
            Ok(_) if share.now > share.goal => Some("WaitingForReplacements"),
            Ok(changed) if *changed || !self.progress.is_complete() => Some("RollingOut"),
            Ok(_) => None,
        };
        Some(Placement {
            target: self.member.name.clone(),
            replicas: replicas.try_into().unwrap_or(i32::MAX),
            ready_replicas: self.progress.counters.ready_replicas,
            reason: reason.map(Into::into),
        })
    }
}

/// After any other failure the write may have landed.
fn was_refused(error: &Error) -> bool {
    error.reason == "NameTaken" || error.code.is_some_and(|code| (400..500).contains(&code))
}

fn summarise(status: &mut Status, sites: &[Site], placements: Vec<Placement>) {
    let sum = |of: fn(&Counters) -> i32| {
        Some(sites.iter().map(|site| of(&site.progress.counters)).fold(0, i32::saturating_add))
    };
    status.replicas = sum(|counters| counters.replicas);
    status.updated_replicas = sum(|counters| counters.updated_replicas);
    status.ready_replicas = sum(|counters| counters.ready_replicas);
    status.available_replicas = sum(|counters| counters.available_replicas);
    let summary: Vec<String> = placements.iter().map(|at| format!("{}={}", at.target, at.replicas)).collect();
    status.summary = Some(summary.join(" "));
    status.placements = placements;
}
