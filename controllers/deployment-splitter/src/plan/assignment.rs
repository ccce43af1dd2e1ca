//! What a schedule decides for one member.

use super::{division::Share, eligibility::Eligibility, member_view::MemberView};
use crate::{api::Reason, model::member::ObservedMember};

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
    /// Whether the copy stays only because another split of the group is not ready to leave.
    pub awaits_group: bool,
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

    /// Whether the workload can and may be written to the member.
    pub fn is_writable(&self) -> bool {
        self.member.observed.is_up() && self.member.conflict.is_none()
    }
}
