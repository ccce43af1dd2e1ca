//! What a schedule decides for one member.

use super::{division::Share, eligibility::Eligibility, member_view::MemberView};
use crate::{
    api::Reason,
    model::{dependencies::DependencyName, member::ObservedMember, source::CopySource},
};

/// One member, with its share of a workload.
pub struct Assignment {
    pub member: MemberView,
    pub eligibility: Eligibility,
    pub share: Share,
    /// What an autoscaled copy must run at least.
    pub raised_to: Option<u32>,
    /// Whether the workload may use the member, and its targets pick the member.
    pub is_targeted: bool,
    /// Another split of the group, which cannot run in the member.
    pub excluded_by: Option<String>,
    /// Another split of the group that is not ready to leave, if only that keeps the copy there.
    pub awaited: Option<String>,
}

impl Assignment {
    /// What is observed of the member.
    pub fn observed(&self) -> &ObservedMember {
        &self.member.observed
    }

    /// Whether the member's autoscaler has undone a raise. A second raise would only start and stop
    /// pods.
    pub fn is_overruled(&self) -> bool {
        let MemberView { observed, last, .. } = &self.member;
        let (Some(floor), Some(copy)) = (last.raised_to, &observed.copy) else {
            return false;
        };
        let was_raised = last.replicas >= floor || last.has_reason(Reason::MemberAutoscaler);
        was_raised && copy.wanted < floor
    }

    /// What an autoscaled copy is to be raised to now.
    pub fn floor(&self) -> u32 {
        if self.is_overruled() {
            0
        } else {
            self.raised_to.unwrap_or(0)
        }
    }

    /// The Services and routes of `source` that the member keeps while it has no share. Their
    /// addresses must outlast a scale to zero or a spill, as they would in one cluster.
    pub fn kept_services(&self, source: &CopySource) -> Vec<String> {
        let MemberView { observed, last, .. } = &self.member;
        let has_had_them = observed.copy.is_some() || last.replicas > 0 || last.keeps_services;
        let may_return = self.is_targeted
            && self.excluded_by.is_none()
            && !matches!(
                self.eligibility,
                Eligibility::Draining | Eligibility::Conflicted
            );
        if self.share.now > 0 || !has_had_them || !may_return {
            return Vec::new();
        }
        let names = source.dependencies.keys().chain(&source.lingering);
        names
            .filter(|name| name.kind.has_address())
            .map(DependencyName::term)
            .collect()
    }

    /// Whether the workload can and may be written to the member.
    pub fn is_writable(&self) -> bool {
        self.member.observed.is_up() && self.member.conflict.is_none()
    }
}
