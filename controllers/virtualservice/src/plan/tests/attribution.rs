//! Whom a logged call went to.

use std::{net::IpAddr, sync::Arc};

use quintet::{cache::Listing, meta::Key};

use super::World;
use crate::{
    api::Reason,
    model::{logged_call::LoggedCall, service::Service, snapshot::find},
    plan::attribution::{Attribution, ServiceLookup, attribute},
};

impl ServiceLookup for Listing<Service> {
    fn has_service(&self, key: &Key) -> bool {
        find(self, key).is_some()
    }

    fn service_at(&self, address: IpAddr) -> Option<(Arc<Key>, Arc<Service>)> {
        self.iter()
            .find(|(_, service)| service.addresses.contains(&address))
            .cloned()
    }
}

/// What three such calls from the namespace `shop` show.
fn three_calls(
    dialled: &'static str,
    authority: &'static str,
    cluster: &'static str,
) -> Attribution {
    let world = World::new()
        .service("shop/cart", "clusterIPs: [10.0.0.2]")
        .service("shop/legacy", "clusterIPs: [10.0.0.4]")
        .pod("shop/legacy-pod", "app: legacy")
        .service(
            "shop/db",
            "{clusterIPs: [10.0.0.3], ports: [{name: tcp, port: 5432}]}",
        );
    let call = LoggedCall {
        dialled: dialled.into(),
        authority: authority.into(),
        cluster: cluster.into(),
    };
    attribute(
        &world.index(),
        &world.all::<Service>("Service"),
        "shop",
        &[(call, 3)].into(),
    )
}

fn callees(dialled: &'static str, authority: &'static str, cluster: &'static str) -> Vec<String> {
    three_calls(dialled, authority, cluster)
        .called
        .into_iter()
        .map(String::from)
        .collect()
}

#[test]
fn the_host_header_counts_unless_a_tcp_service_was_dialled() {
    assert_eq!(
        callees("10.0.0.2", "pay.bank:80", ""),
        ["bank/pay", "shop/cart"]
    );
    assert_eq!(callees("10.0.0.3", "pay.bank:80", ""), ["shop/db"]);
}

#[test]
fn the_cluster_counts_only_where_the_host_header_does_not() {
    let pay = "outbound|80||pay.bank.svc.test";
    assert_eq!(callees("", "cart", pay), ["shop/cart"]);
    assert_eq!(callees("", "unknown", pay), ["bank/pay"]);
    assert_eq!(callees("10.0.0.2", "", pay), ["bank/pay", "shop/cart"]);
    assert_eq!(
        callees("", "", "outbound|80||far.away.svc.test"),
        ["far.away.svc.test"]
    );
}

#[test]
fn inbound_calls_and_unknown_hosts_are_not_learned() {
    assert!(callees("10.0.0.2", "cart", "inbound|80||").is_empty());
    assert!(callees("192.0.2.1", "example.com", "PassthroughCluster").is_empty());
}

#[test]
fn a_call_with_the_wrong_encryption_gives_a_warning() {
    let plain = three_calls("10.0.0.2", "cart", "PassthroughCluster");
    assert_eq!(plain.unencrypted, 3);
    assert!(plain.warnings.contains_key(&Reason::UnencryptedCall));

    let rightly_plain = three_calls("10.0.0.4", "legacy", "PassthroughCluster");
    assert_eq!(
        (rightly_plain.unencrypted, rightly_plain.called.len()),
        (0, 1)
    );

    let with_mtls = "outbound|9090||http.mtls.logs.us.quintet.invalid";
    assert!(
        three_calls("192.0.2.1", "no.such.svc", with_mtls)
            .warnings
            .contains_key(&Reason::MistakenForService)
    );
    assert!(
        three_calls("10.0.0.2", "cart", with_mtls)
            .warnings
            .is_empty()
    );
}
