//! Which routes a first call can do without.

use super::{CALLER, PAY, World};

const TO_PAY: &str = "route: [{destination: {host: pay}}]";

fn routed(http: &str) -> World {
    World::new().with(
        "VirtualService",
        "bank/rules",
        &format!("{{hosts: [pay], http: [{http}]}}"),
    )
}

fn accepting(mut world: World) -> World {
    world.settings.lazy_routes = true;
    world
}

#[test]
fn a_route_of_timeouts_and_retries_is_lazy_if_the_user_accepts_that() {
    let world = routed(&format!(
        "{{match: [{{uri: {{prefix: /slow}}}}], timeout: 9s, {TO_PAY}}}, {{retries: {{attempts: 3}}, {TO_PAY}}}"
    ));
    world.adds(&[PAY]);
    world
        .clone()
        .annotate("bank/rules", "lazy-xds", "true")
        .adds(&[]);
    accepting(world.clone()).adds(&[]);
    accepting(world.clone())
        .calls(CALLER, "bank/pay")
        .adds(&[PAY]);
    accepting(world.clone())
        .annotate("bank/rules", "lazy-xds", "false")
        .adds(&[PAY]);
    accepting(routed("{match: [{uri: {prefix: /}}], route: [{destination: {host: pay.bank.svc.test, port: {number: 80}}}]}")).adds(&[]);

    let mut unlogged = world.annotate("bank/rules", "lazy-xds", "true");
    unlogged.settings.log_misses_only = true;
    unlogged.adds(&[PAY]);
}

#[test]
fn a_route_that_steers_changes_or_refuses_a_request_is_never_lazy() {
    for setting in [
        "match: [{uri: {prefix: /public}}]",
        "match: [{uri: {prefix: /}, headers: {a: {exact: b}}}]",
        "rewrite: {uri: /v2}",
        "fault: {abort: {httpStatus: 500}}",
        "headers: {request: {remove: [cookie]}}",
        "mirror: {host: pay}",
        "mirrors: [{destination: {host: pay}}]",
        "aSettingOfTomorrow: true",
    ] {
        accepting(routed(&format!("{{{setting}, {TO_PAY}}}"))).adds(&[PAY]);
    }
    for shares in [
        "{destination: {host: pay, subset: v2}}",
        "{destination: {host: other}}",
        "{destination: {host: pay, port: {number: 81}}}",
        "{destination: {host: pay}, headers: {request: {}}}",
        "{destination: {host: pay}}, {destination: {host: pay}}",
    ] {
        accepting(routed(&format!("{{route: [{shares}]}}"))).adds(&[PAY]);
    }
    accepting(routed("{delegate: {name: other}}")).adds(&[PAY]);
    let hidden =
        routed(&format!("{{{TO_PAY}}}")).annotate("bank/pay", "networking.istio.io/exportTo", ".");
    accepting(hidden).adds(&[PAY]);
}

#[test]
fn a_route_of_the_gateway_api_is_lazy_on_the_same_terms() {
    let rule = |rule: &str| {
        let spec = format!("{{parentRefs: [{{kind: Service, name: pay}}], rules: [{{{rule}}}]}}");
        accepting(World::new().with("HTTPRoute", "bank/rules", &spec))
    };
    let to_pay = "backendRefs: [{name: pay, port: 80, weight: 1}]";
    rule(&format!(
        "{to_pay}, timeouts: {{request: 1s}}, matches: [{{path: {{type: PathPrefix, value: /}}}}]"
    ))
    .adds(&[]);
    rule(&format!(
        "{to_pay}, matches: [{{path: {{type: PathPrefix, value: /a}}}}]"
    ))
    .adds(&[PAY]);
    rule(&format!("{to_pay}, filters: [{{type: URLRewrite}}]")).adds(&[PAY]);
    rule("backendRefs: [{name: other, port: 80}]").adds(&[PAY]);
    rule("backendRefs: [{name: pay, port: 80, filters: [{}]}]").adds(&[PAY]);
}

#[test]
fn a_route_for_some_namespaces_is_imported_only_there() {
    let from = |namespace: &str| {
        format!("{{match: [{{sourceNamespace: {namespace}}}], rewrite: {{}}, {TO_PAY}}}")
    };
    routed(&from("other")).adds(&[]);
    routed(&[from("other"), from("shop")].join(",")).adds(&[PAY]);
    routed(&format!("{}, {{rewrite: {{}}, {TO_PAY}}}", from("other"))).adds(&[PAY]);
}

#[test]
fn a_new_lazy_route_affects_no_caller() {
    let world = accepting(routed(&format!("{{timeout: 1s, {TO_PAY}}}")));
    assert!(
        world
            .index()
            .affected(&World::new().index(), |_| Vec::new())
            .is_empty()
    );
}
