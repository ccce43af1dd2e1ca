//! Which endpoints of a Service with no selector may be deleted.
//!
//! When a selector is removed, Kubernetes leaves the endpoints that it had published as they are.
//! These frozen endpoints would let traffic bypass a `traffic` trigger. Endpoints that someone set
//! by hand are never deleted.

use k8s_openapi::api::core::v1::Endpoints;
use quintet::{
    meta::{Key, Kind, MetaOnly, kinds},
    outcome::{Error, Result},
};

use crate::{
    api::{
        Reason,
        names::{MANAGED_BY_KUBERNETES, MANAGED_BY_LABEL, MANAGED_BY_MIRRORING},
    },
    model::{objects::StaleEndpoints, route::Binding},
};

/// The Endpoints object of `service`, as something to delete. Fails if it has an address that
/// refers to no pod.
pub fn frozen_endpoints(service: &Key, endpoints: Endpoints) -> Result<StaleEndpoints> {
    let subsets = endpoints.subsets.into_iter().flatten();
    let mut addresses = subsets
        .flat_map(|subset| [subset.addresses, subset.not_ready_addresses])
        .flatten()
        .flatten();
    if addresses.any(|address| address.target_ref.is_none()) {
        return Err(foreign(kinds::ENDPOINTS, &service.name));
    }
    Ok(StaleEndpoints {
        kind: kinds::ENDPOINTS,
        key: service.clone(),
        uid: endpoints.metadata.uid.unwrap_or_default(),
    })
}

/// Those of the Service's `slices` that Kubernetes made. Fails if any other is not KubeElasti's.
pub fn frozen_slices(binding: &Binding, slices: &[MetaOnly]) -> Result<Vec<StaleEndpoints>> {
    let mut frozen = Vec::new();
    for MetaOnly { metadata } in slices {
        match metadata.label(MANAGED_BY_LABEL) {
            Some(MANAGED_BY_KUBERNETES | MANAGED_BY_MIRRORING) => {
                frozen.push(StaleEndpoints::of_slice(metadata));
            }
            _ if metadata.name == binding.kubeelasti_slice() => {}
            _ => return Err(foreign(kinds::ENDPOINT_SLICE, &metadata.name)),
        }
    }
    Ok(frozen)
}

fn foreign(kind: Kind, name: &str) -> Error {
    let message = format!(
        "{} {name} gives the Service endpoints of its own, whose traffic cannot be measured",
        kind.name
    );
    Error::wait(Reason::ForeignEndpoints, message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::route::tests::route;

    #[test]
    fn endpoints_with_an_address_that_was_set_by_hand_are_not_deleted() {
        let judge = |subset: Value| {
            let endpoints = json!({"metadata": {"uid": "1"}, "subsets": [subset]});
            frozen_endpoints(
                &Key::new("shop", "web"),
                serde_json::from_value(endpoints).unwrap(),
            )
        };
        let pod = json!({"ip": "192.0.2.1", "targetRef": {"name": "web-0"}});
        let by_hand = json!({"ip": "192.0.2.2"});
        assert_eq!(judge(json!({"addresses": [pod]})).unwrap().uid, "1");
        for subset in [
            json!({"addresses": [pod, by_hand]}),
            json!({"notReadyAddresses": [by_hand]}),
        ] {
            assert_eq!(judge(subset).unwrap_err().reason, Reason::ForeignEndpoints);
        }
    }

    #[test]
    fn only_the_slices_that_kubernetes_made_are_deleted() {
        let binding = route().binding;
        let slice = |name: &str, manager: &str| -> MetaOnly {
            serde_json::from_value(
                json!({"metadata": {"name": name, "labels": {MANAGED_BY_LABEL: manager}}}),
            )
            .unwrap()
        };
        let slices = [
            slice("a", MANAGED_BY_KUBERNETES),
            slice(&binding.kubeelasti_slice(), ""),
            slice("b", MANAGED_BY_MIRRORING),
        ];
        let frozen = frozen_slices(&binding, &slices).unwrap();
        let names: Vec<_> = frozen.iter().map(|slice| &slice.key.name).collect();
        assert_eq!(names, ["a", "b"]);
        assert_eq!(
            frozen_slices(&binding, &[slice("c", "staff")])
                .unwrap_err()
                .reason,
            Reason::ForeignEndpoints
        );
    }
}
