//! A SyncTarget's conditions beside `Ready`, and when the controller renews its token.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use quintet::{
    controller::conditions::ConditionUpdate,
    meta::{Key, elapsed},
    outcome::Error,
};

use crate::{
    api::{
        Reason,
        split::Placement,
        target::{CREDENTIAL_VALID, DRAINED, PERMITTED},
    },
    model::{credential::Credential, dependencies::DependencyKind},
};

/// The lifetime that is asked for a token. A member may grant less.
pub const TOKEN_LIFETIME: Duration = Duration::from_hours(30 * 24);
/// The longest warning before a credential ends.
const NOTICE: Duration = Duration::from_hours(14 * 24);
/// How many workloads a message names.
const NAMED_WORKLOADS: usize = 5;

/// How long it is until the controller renews its `token`, which the hub's clock says was `issued`
/// then. That is after `period`, or half of the token's lifetime if that is sooner.
pub fn renewal_delay(
    token: &Credential,
    issued: Timestamp,
    period: Duration,
    now: Timestamp,
) -> Duration {
    let half_life = elapsed(token.issued, token.expires) / 2;
    half_life.min(period).saturating_sub(elapsed(issued, now))
}

/// The condition `CredentialValid`. It turns false for the last quarter of the credential's lifetime,
/// so that a short one which something replaces in time raises no alarm.
pub fn credential_valid(
    credential: &Credential,
    renewal_failure: Option<&Error>,
    now: Timestamp,
) -> ConditionUpdate {
    let expires = credential.expires;
    let notice = NOTICE.min(elapsed(credential.issued, expires) / 4);
    let (reason, message) = if let Some(error) = renewal_failure {
        let message = format!("the token ends at {expires}, and could not be renewed: {error}");
        (Reason::RenewalFailed, message)
    } else if elapsed(now, expires) <= notice {
        let ends = if now < expires { "ends" } else { "ended" };
        let message =
            format!("the credential {ends} at {expires}; run join, or replace the kubeconfig");
        (Reason::Expiring, message)
    } else {
        (
            Reason::Valid,
            format!("the credential lasts until {expires}"),
        )
    };
    ConditionUpdate::new(CREDENTIAL_VALID, reason == Reason::Valid, reason, message)
}

/// The condition `Permitted`, from the kinds that are `forbidden` in each namespace.
pub fn permitted(forbidden: Vec<(String, Vec<DependencyKind>)>) -> ConditionUpdate {
    let mut namespaces_by_kinds: BTreeMap<Vec<DependencyKind>, Vec<String>> = BTreeMap::new();
    for (namespace, kinds) in forbidden {
        if !kinds.is_empty() {
            namespaces_by_kinds
                .entry(kinds)
                .or_default()
                .push(namespace);
        }
    }
    if namespaces_by_kinds.is_empty() {
        return ConditionUpdate::new(PERMITTED, true, Reason::Granted, "");
    }
    let mut parts = Vec::new();
    for (kinds, namespaces) in namespaces_by_kinds {
        let resources: Vec<String> = kinds.iter().map(|kind| kind.kind().resource()).collect();
        parts.push(format!(
            "{} in {}",
            resources.join(", "),
            namespaces.join(", ")
        ));
    }
    let message = format!(
        "these are not copied, for want of the rights to get, list, watch, create, patch and \
         delete them: {}. Run join for this member, or grant those rights",
        parts.join("; ")
    );
    ConditionUpdate::new(PERMITTED, false, Reason::MissingRights, message)
}

/// Whether a workload that has this `placement` keeps its member from being drained. A copy in a
/// member that gives no answer does not, once its replicas have been given to others.
pub fn blocks_drain(placement: &Placement, is_up: bool) -> bool {
    placement.replicas > 0
        || (placement.keeps_services && is_up)
        || placement.has_reason(Reason::Removing)
        || placement.has_reason(Reason::Stranded)
}

/// The condition `Drained`, from the workloads that are `remaining` in the member, and whether any
/// dependency there is still to be deleted.
pub fn drained(
    evict_after: Timestamp,
    remaining: &[Key],
    has_leftovers: bool,
    now: Timestamp,
) -> ConditionUpdate {
    let message = if now < evict_after {
        format!("the drain starts at {evict_after}")
    } else if !remaining.is_empty() {
        let first: Vec<String> = remaining
            .iter()
            .take(NAMED_WORKLOADS)
            .map(Key::to_string)
            .collect();
        let more = if remaining.len() > NAMED_WORKLOADS {
            " and others"
        } else {
            ""
        };
        format!(
            "it still runs {}{more}, whose status says why",
            first.join(", ")
        )
    } else if has_leftovers {
        "the last dependencies are being deleted".into()
    } else {
        return ConditionUpdate::new(DRAINED, true, Reason::Drained, "no replica is left");
    };
    ConditionUpdate::new(DRAINED, false, Reason::Draining, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const DAY: Duration = Duration::from_hours(24);
    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn lasting(lifetime: Duration) -> Credential {
        Credential {
            issued: START,
            expires: START + lifetime,
            account: None,
        }
    }

    #[test]
    fn a_token_is_renewed_by_half_of_whatever_lifetime_it_has_and_by_the_hubs_clock() {
        assert_eq!(renewal_delay(&lasting(HOUR), START, DAY, START), HOUR / 2);
        assert_eq!(
            renewal_delay(&lasting(DAY * 30), START, DAY, START + HOUR),
            HOUR * 23
        );
        let hub_ahead = START + DAY;
        assert_eq!(
            renewal_delay(&lasting(HOUR), hub_ahead, DAY, hub_ahead),
            HOUR / 2
        );
        assert_eq!(
            renewal_delay(&lasting(HOUR), START, DAY, START + HOUR),
            Duration::ZERO
        );
    }

    #[test]
    fn the_warning_comes_a_quarter_of_the_lifetime_ahead_and_at_most_two_weeks() {
        let is_valid =
            |lifetime, age| credential_valid(&lasting(lifetime), None, START + age).status;
        assert_eq!(is_valid(DAY, HOUR * 17), Some(true));
        assert_eq!(is_valid(DAY, HOUR * 18), Some(false));
        assert_eq!(is_valid(DAY * 365, DAY * 350), Some(true));
        assert_eq!(is_valid(DAY * 365, DAY * 351), Some(false));
        assert_eq!(is_valid(DAY, DAY * 2), Some(false));
    }

    #[test]
    fn a_member_is_drained_only_once_its_time_has_come_and_nothing_is_left() {
        let web = [Key::new("apps", "web")];
        assert_eq!(drained(START, &[], false, START).status, Some(true));
        for condition in [
            drained(START + HOUR, &[], false, START),
            drained(START, &web, false, START),
            drained(START, &[], true, START),
        ] {
            assert_eq!(condition.status, Some(false), "{condition:?}");
        }
    }
}
