//! The wildcard takes first calls to lazy Services, and changes no other call.

use serde_json::Value;

use super::{PAY, World, yaml};
use crate::model::host;

const ALIAS: &str = "{type: ExternalName, externalName: a.example, clusterIPs: []}";

/// What the wildcard's objects do with a request that no import has a route for.
#[derive(Debug, PartialEq)]
enum Way {
    Mtls,
    /// A VirtualService of the wildcard has exactly this host, and so competes with the user's rules.
    Excepted,
    Plain,
}

impl World {
    /// With port 8080 on the wildcard too.
    fn two_ports() -> Self {
        Self::mtls().service("bank/admin", "ports: [{name: http, port: 8080}]")
    }

    /// Follows Envoy's order: the exact host, the longest suffix, and there the first route that
    /// matches.
    fn way(&self, namespace: &str, host: &str, port: u16) -> Way {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut specs: Vec<Value> = self
            .index()
            .common
            .unwrap()
            .into_iter()
            .map(|object| object.spec)
            .collect();
        specs.retain(|spec| list(&spec["exportTo"]).contains(&namespace.into()));
        if !specs
            .iter()
            .flat_map(|spec| list(&spec["ports"]))
            .any(|listed| listed["number"] == port)
        {
            return Way::Plain;
        }
        let holds = |condition: &Value| {
            let pattern = condition["authority"]["regex"].as_str().unwrap_or(".*");
            let is_named = regex::Regex::new(&format!("^(?:{pattern})$"))
                .unwrap()
                .is_match(host);
            is_named && (condition["port"].is_null() || condition["port"] == port)
        };
        let mut candidates = Vec::new();
        for spec in &specs {
            let mut routes = list(&spec["http"]).into_iter();
            let route = routes
                .find(|route| route["match"].is_null() || list(&route["match"]).iter().any(holds));
            let destination = match route {
                Some(route) => route["route"][0]["destination"]["host"].clone(),
                None if spec["ports"].is_null() => continue,
                None => spec["hosts"][0].clone(),
            };
            let patterns = list(&spec["hosts"])
                .into_iter()
                .map(|pattern| pattern.as_str().unwrap().to_owned());
            candidates.extend(
                patterns
                    .filter(|pattern| host::covers(pattern, host))
                    .map(|pattern| (pattern, destination.clone())),
            );
        }
        match candidates
            .into_iter()
            .max_by_key(|(pattern, _)| (pattern == host, pattern.len()))
        {
            Some((_, destination)) if destination == "*.svc.test" => Way::Mtls,
            Some((pattern, _)) if pattern == host => Way::Excepted,
            _ => Way::Plain,
        }
    }
}

#[test]
fn every_name_of_a_lazy_service_keeps_mtls() {
    for host in ["pay.bank", "pay.bank.svc", "pay.bank.svc.test"] {
        assert_eq!(World::mtls().way("shop", host, 80), Way::Mtls, "{host}");
    }
}

#[test]
fn a_domain_that_ends_in_a_namespaces_name_is_no_service() {
    let world = World::mtls().service("dev/web", "{}");
    assert_eq!(world.way("shop", "web.dev", 80), Way::Mtls);
    for host in ["example.dev", "www.web.dev", "pay.dev", "web.bank"] {
        assert_eq!(world.way("shop", host, 80), Way::Plain, "{host}");
    }
}

#[test]
fn a_namespace_of_many_services_stays_within_istiods_limit_for_a_pattern() {
    let name = |number| format!("s{number:062}");
    let world = (0..40).fold(World::mtls(), |world, n| {
        world.service(&format!("many/{}", name(n)), "{}")
    });
    assert_eq!(
        world.way("shop", &format!("{}.many", name(39)), 80),
        Way::Mtls
    );
    for object in world.index().common.unwrap() {
        let conditions = object.spec["http"][0]["match"]
            .as_array()
            .into_iter()
            .flatten();
        assert!(
            conditions
                .filter_map(|condition| condition["authority"]["regex"].as_str())
                .all(|regex| regex.len() <= 1024)
        );
    }
}

#[test]
fn a_service_that_is_not_exported_stays_out_of_reach() {
    let world = (World::mtls().service("bank/vault", "{}"))
        .annotate("bank/vault", "networking.istio.io/exportTo", ".")
        .annotate("bank/pay", "lazy-xds", "true")
        .with(
            "VirtualService",
            "bank/vault",
            "{hosts: [vault], exportTo: [.]}",
        );
    world.adds(&[]);
    for host in ["vault.bank", "vault.bank.svc", "vault.bank.svc.test"] {
        assert_ne!(world.way("shop", host, 80), Way::Mtls, "{host}");
        assert_ne!(world.way("bank", host, 80), Way::Excepted, "{host}");
    }
    let shared =
        world
            .service("data/db", "{}")
            .annotate("data/db", "networking.istio.io/exportTo", "shop");
    shared.adds(&["*/db.data.svc.test"]);
}

#[test]
fn a_neighbour_reaches_nothing_that_its_sidecar_leaves_out() {
    let neighbour = |hosts: &str| {
        let spec = format!(
            "{{workloadSelector: {{labels: {{app: other}}}}, egress: [{{hosts: [{hosts}]}}]}}"
        );
        World::mtls().with("Sidecar", "shop/other", &spec)
    };
    neighbour("./*, us/*").is_observed_for("Sidecar shop/other");
    neighbour("./*, '*/logs.us.svc.test'").adds(&[]);
    neighbour("'*/*'").adds(&[]);
}

#[test]
fn calls_that_leave_the_mesh_are_kept_from_the_wildcard() {
    let world = World::two_ports()
        .hiding_legacy()
        .service("legacy/web", "{}")
        .service("bank/alias", ALIAS);
    for host in [
        "alias.bank.svc.test",
        "alias.bank.svc.test.",
        "alias.bank.svc",
        "web.legacy.svc.test",
    ] {
        assert_eq!(world.way("shop", host, 80), Way::Excepted, "{host}");
    }
    let headless = World::mtls()
        .hiding_legacy()
        .service("legacy/db", "clusterIPs: [None]");
    headless.adds(&[PAY, "*/front.shop.svc.test"]);
    assert_eq!(headless.index().common, Some(Vec::new()));
}

#[test]
fn an_exception_is_made_only_on_the_ports_that_the_user_has_no_route_for() {
    let entry =
        |host: &str| format!("{{hosts: ['{host}'], ports: [{{number: 80, protocol: HTTP}}]}}");
    let legacy = World::two_ports().hiding_legacy();
    let legacy = legacy.service(
        "legacy/web",
        "ports: [{name: http, port: 80}, {name: http, port: 8080}]",
    );
    let alias = World::two_ports().service("bank/alias", ALIAS);
    let stateful = (World::two_ports().service("bank/db", "clusterIPs: [None]"))
        .object(
            "Pod",
            "bank/db-x",
            yaml("{metadata: {labels: {app: db}}, spec: {hostname: db-0}}"),
        )
        .with(
            "DestinationRule",
            "bank/db",
            "{host: db, trafficPolicy: {tls: {mode: SIMPLE}}}",
        );
    for (world, host) in [
        (
            alias.clone().with(
                "VirtualService",
                "bank/alias",
                "{hosts: [alias], http: [{}]}",
            ),
            "alias.bank.svc.test",
        ),
        (
            alias.with("ServiceEntry", "out/a", &entry("a.example")),
            "alias.bank.svc.test",
        ),
        (
            legacy.clone().with(
                "VirtualService",
                "shop/web",
                "{hosts: [web.legacy.svc.test], http: [{}]}",
            ),
            "web.legacy.svc.test",
        ),
        (
            legacy
                .clone()
                .with("ServiceEntry", "out/web", &entry("web.legacy.svc.test")),
            "web.legacy.svc.test",
        ),
        (
            legacy.with("ServiceEntry", "out/all", &entry("*.legacy.svc.test")),
            "web.legacy.svc.test",
        ),
        (stateful.clone(), "db-0.db.bank.svc.test"),
        (stateful, "db.bank.svc.test"),
    ] {
        assert_ne!(world.way("shop", host, 80), Way::Excepted, "{host}");
        assert_eq!(world.way("shop", host, 8080), Way::Excepted, "{host}");
    }
}

#[test]
fn a_users_route_spares_an_exception_only_for_the_name_and_the_protocol_that_it_has() {
    let hidden = World::two_ports().service("bank/vault", "ports: [{name: http, port: 8080}]");
    let hidden = hidden.annotate("bank/vault", "networking.istio.io/exportTo", ".");
    let routed = hidden.clone().with(
        "VirtualService",
        "bank/vault",
        "{hosts: [vault], http: [{}]}",
    );
    assert_ne!(routed.way("shop", "vault.bank.svc.test", 80), Way::Excepted);
    for (host, port) in [
        ("vault.bank.svc.test", 8080),
        ("vault.bank.svc.test.", 80),
        ("vault.bank.svc", 80),
    ] {
        assert_eq!(
            routed.way("shop", host, port),
            Way::Excepted,
            "{host}:{port}"
        );
    }
    let opaque = hidden.with(
        "VirtualService",
        "bank/vault",
        "{hosts: [vault], tcp: [{}]}",
    );
    assert_eq!(opaque.way("shop", "vault.bank.svc.test", 80), Way::Excepted);
}

#[test]
fn there_is_no_wildcard_where_it_would_displace_a_users() {
    let legacy = World::mtls().hiding_legacy().service("legacy/web", "{}");
    for world in [
        legacy.with("VirtualService", "shop/all", "hosts: ['*.legacy.svc.test']"),
        World::mtls().with(
            "ServiceEntry",
            "out/all",
            "{hosts: ['*.svc.test'], exportTo: [shop]}",
        ),
    ] {
        assert_eq!(world.index().common, Some(Vec::new()));
        assert!(world.sidecar().to_string().contains(PAY));
    }
}

#[test]
fn there_is_no_wildcard_where_its_exceptions_would_cost_more_than_it_saves() {
    let world = (0..200).fold(World::mtls().hiding_legacy(), |world, n| {
        world.service(&format!("legacy/s{n}"), "{}")
    });
    world.adds(&[PAY, "*/front.shop.svc.test"]);
}

#[test]
fn a_mesh_without_automatic_mtls_gets_none_from_the_controller() {
    World::mtls()
        .config("enableAutoMtls: false")
        .is_observed_for("enableAutoMtls");
}

#[test]
fn no_route_of_the_controller_applies_on_a_port_that_the_wildcard_lacks() {
    // istiod applies a route with no port on the default port, and on those of each Service among
    // its hosts.
    let only_grpc = ["bank/pay", "shop/front"]
        .into_iter()
        .fold(World::mtls(), |world, key| {
            world
                .service(key, "ports: [{name: grpc, port: 9000}]")
                .annotate(key, "lazy-xds", "true")
        });
    let world = only_grpc.service(
        "data/db",
        "{clusterIPs: [None], ports: [{name: http, port: 8080}]}",
    );
    assert_eq!(world.way("shop", "pay.bank", 9000), Way::Mtls);
    assert_eq!(world.way("shop", "db.data.svc.test", 9000), Way::Excepted);
    for object in world
        .index()
        .common
        .unwrap()
        .iter()
        .filter(|object| object.spec["hosts"].is_array())
    {
        for route in object.spec["http"].as_array().into_iter().flatten() {
            let conditions = route["match"].as_array();
            assert!(
                conditions.is_some_and(|all| all.iter().all(|condition| condition["port"] == 9000)),
                "{}: {route}",
                object.name
            );
        }
    }
}

#[test]
fn a_service_entry_under_the_wildcard_is_never_lazy() {
    let entry = "{hosts: [web.legacy.svc.test], ports: [{number: 80, protocol: HTTP}]}";
    let world = World::mtls()
        .hiding_legacy()
        .service("legacy/web", "{}")
        .with("ServiceEntry", "out/web", entry);
    world
        .annotate("out/web", "lazy-xds", "true")
        .adds(&["*/web.legacy.svc.test"]);
}

#[test]
fn an_alias_gets_no_route_from_a_wildcard_that_covers_its_target() {
    let entry = "{hosts: ['*.example'], ports: [{number: 80, protocol: HTTP}]}";
    let world = World::mtls()
        .service("bank/alias", ALIAS)
        .with("ServiceEntry", "out/all", entry);
    assert_eq!(world.way("shop", "alias.bank.svc.test", 80), Way::Excepted);
}

#[test]
fn a_users_route_spares_an_exception_only_where_its_conditions_hold() {
    let routed = |http: &str| {
        let world = World::two_ports().service("bank/alias", ALIAS);
        world.with(
            "VirtualService",
            "bank/alias",
            &format!("{{hosts: [alias], http: {http}}}"),
        )
    };
    for (conditions, is_routed) in [
        ("port: 80", true),
        ("port: 8080", false),
        ("sourceNamespace: shop", true),
        ("sourceNamespace: bank", false),
        ("uri: {prefix: /a}", true),
    ] {
        let http = format!("[{{match: [{{{conditions}}}]}}]");
        let delegated = routed("[{delegate: {name: to}}]").with(
            "VirtualService",
            "bank/to",
            &format!("http: {http}"),
        );
        for world in [routed(&http), delegated] {
            assert_eq!(
                world.way("shop", "alias.bank.svc.test", 80) != Way::Excepted,
                is_routed,
                "{conditions}"
            );
        }
    }
    // Some pods of a namespace would need an exception, and others must not have one.
    assert_eq!(
        routed("[{match: [{sourceLabels: {a: b}}]}]").index().common,
        Some(Vec::new())
    );
    assert_eq!(
        routed("[{match: [{sourceLabels: {a: b}}]}, {}]").way("shop", "pay.bank", 80),
        Way::Mtls
    );
}

#[test]
fn the_pods_of_a_service_are_called_as_they_would_be_without_the_wildcard() {
    let pod =
        yaml("{metadata: {labels: {app: vault}}, spec: {hostname: vault-0, subdomain: vault}}");
    let world = World::two_ports()
        .service("bank/vault", "{}")
        .object("Pod", "bank/vault-0", pod);
    assert_eq!(
        world.way("shop", "vault-0.vault.bank.svc.test", 8080),
        Way::Excepted
    );

    let headless = "{clusterIPs: [None], ports: [{name: http, port: 9999, targetPort: 8080}]}";
    let world = World::two_ports().service("bank/db", headless).annotate(
        "bank/db",
        "networking.istio.io/exportTo",
        ".",
    );
    assert_eq!(
        world.way("shop", "10-0-0-1.db.bank.svc.test", 8080),
        Way::Plain
    );
}

#[test]
fn the_services_beside_the_controller_keep_the_users_rule() {
    let rule = "{host: '*.test', trafficPolicy: {connectionPool: {tcp: {maxConnections: 7}}}}";
    let common = World::mtls()
        .with("DestinationRule", "root/all", rule)
        .index()
        .common
        .unwrap();
    let own = common
        .iter()
        .find(|object| object.name == "logs-own")
        .unwrap();
    assert_eq!(own.spec["trafficPolicy"], yaml(rule)["trafficPolicy"]);
}
