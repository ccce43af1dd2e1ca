//! The objects that carry first calls give mTLS to calls to Services, and change no other call.

use serde_json::{Value, json};

use super::{CALLER, World, yaml};

const ALIAS: &str = "{type: ExternalName, externalName: a.example, clusterIPs: []}";

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl World {
    /// The spec of a common object, or null.
    fn common(&self, kind: &str, name: &str) -> Value {
        let objects = self.index().common.unwrap();
        let found = objects
            .iter()
            .find(|object| object.kind.name == kind && object.key.name == name);
        found.map(|object| object.spec.clone()).unwrap_or_default()
    }

    /// Whether a request from `shop` that no import has a route for gets mTLS.
    fn has_mtls(&self, authority: &str, port: u16) -> bool {
        let holds = |condition: &Value| {
            let pattern = condition["authority"]["regex"].as_str().unwrap();
            assert!(pattern.len() <= 1024, "istiod would refuse {pattern}");
            regex::Regex::new(&format!("^(?:{pattern})$"))
                .unwrap()
                .is_match(authority)
                && condition.get("port").is_none_or(|only| only == port)
                && condition
                    .get("sourceNamespace")
                    .is_none_or(|only| only == "shop")
        };
        let rules = self.common("VirtualService", "logs-first-calls");
        let route = list(&rules["http"])
            .iter()
            .find(|route| list(&route["match"]).iter().any(holds));
        route.is_some_and(|route| route["name"] == "first-call")
    }
}

#[test]
fn every_name_of_a_service_keeps_mtls() {
    let world = World::new().service("shop/cart", "clusterIPs: [10.0.0.2, 'fd00::2']");
    for host in [
        "cart",
        "CART:80",
        "cart.shop",
        "pay.bank.svc",
        "pay.bank.svc.test.:80",
        "10.0.0.2",
        "[fd00::2]:80",
        "unseen.bank.svc",
    ] {
        assert!(world.has_mtls(host, 80), "{host}");
    }
}

#[test]
fn a_host_that_only_looks_like_a_service_is_passed_through() {
    let world = World::new()
        .service("dev/web", "{}")
        .annotate("dev/web", "lazy-xds", "true");
    for host in [
        "example.dev",
        "www.web.dev",
        "pay.dev",
        "web-dev",
        "web",
        "10.0.0.11",
        "10x0.0.1",
        "web-0.web.dev.svc.test",
        "web.dev.svc.example",
    ] {
        assert!(!world.has_mtls(host, 80), "{host}");
    }
    assert!(!world.has_mtls("web.dev", 8080));
}

#[test]
fn a_service_that_has_no_mtls_with_the_whole_mesh_gets_none() {
    let world = World::new()
        .hiding_legacy()
        .service("legacy/web", "{}")
        .service("bank/alias", ALIAS)
        .service("bank/db", "clusterIPs: [None]")
        .service("bank/vault", "{}")
        .annotate("bank/vault", "networking.istio.io/exportTo", ".")
        .service("bank/plain", "{}")
        .pod("bank/plain-pod", "app: plain")
        .with("ServiceEntry", "out/far", "hosts: [far.away.svc.test]");
    for name in [
        "web.legacy",
        "alias.bank",
        "db.bank",
        "vault.bank",
        "plain.bank",
        "far.away",
    ] {
        for form in ["", ".svc", ".svc.test", ".svc.test.:80"] {
            assert!(
                !world.has_mtls(&format!("{name}{form}"), 80),
                "{name}{form}"
            );
        }
    }
    assert!(
        !world.has_mtls("db.bank.svc", 8080),
        "a pod may have any port open"
    );
    assert!(world.has_mtls("pay.bank.svc", 80));

    let refusing = world.with("PeerAuthentication", "bank/all", "mtls: {mode: DISABLE}");
    assert!(!refusing.has_mtls("pay.bank.svc.test.", 80));
}

#[test]
fn a_service_changes_sides_only_once_its_old_pods_have_gone() {
    let pod = |labels: &str, year: u16| json!({"metadata": {"labels": yaml(labels), "creationTimestamp": format!("{year}-01-01T00:00:00Z")}});
    let rollout = |old, new| {
        World::new()
            .object("Pod", "bank/pay-pod", pod(new, 2021))
            .object("Pod", "bank/pay-z", pod(old, 2020))
    };
    let injected = "{app: pay, security.istio.io/tlsMode: istio}";
    assert!(rollout(injected, "app: pay").has_mtls("pay.bank.svc", 80));
    assert!(!rollout("app: pay", injected).has_mtls("pay.bank.svc", 80));
}

#[test]
fn many_long_names_are_split_into_patterns_that_istiod_accepts() {
    let name = |number| format!("s{number:062}");
    let world = (0..40).fold(World::new(), |world, n| {
        world.service(&format!("many/{}", name(n)), "{}")
    });
    assert!(
        [0, 14, 15, 39]
            .into_iter()
            .all(|n| world.has_mtls(&format!("{}.many", name(n)), 80))
    );
}

#[test]
fn the_one_envoy_filter_depends_on_the_http_ports_alone() {
    let filter = |world: World| world.common("EnvoyFilter", "logs.us");
    let busier = World::new()
        .service("data/db", "ports: [{name: tcp, port: 1}]")
        .annotate("bank/pay", "lazy-xds", "true");
    assert_eq!(filter(busier), filter(World::new()));
    let with_grpc = filter(World::new().service("data/api", "ports: [{name: grpc, port: 9000}]"));
    assert!(
        with_grpc
            .to_string()
            .contains("ports.logs.us.quintet.invalid:9000")
    );
    // A patch of a listener would close connections all over the mesh.
    for patch in list(&with_grpc["configPatches"]) {
        assert!(
            ["CLUSTER", "VIRTUAL_HOST", "HTTP_ROUTE"].contains(&patch["applyTo"].as_str().unwrap())
        );
        assert!(patch["match"].to_string().contains("quintet"), "{patch}");
    }
}

#[test]
fn there_are_no_objects_where_no_caller_makes_a_first_call() {
    let narrowed = World::new().with(
        "Sidecar",
        "shop/default",
        "egress: [{hosts: [./*, bank/*]}]",
    );
    assert_eq!(
        narrowed.sidecar()["egress"][0]["hosts"],
        yaml("['*/logs.us.svc.test', bank/*, shop/*]")
    );
    for world in [
        narrowed,
        World::observing(),
        World::new().annotate(CALLER, "lazy-xds", "observe"),
    ] {
        assert_eq!(world.index().common, Some([].into()));
    }
    let wide = World::new().with("Sidecar", "shop/default", "egress: [{hosts: [./*, '*/*']}]");
    assert_eq!(wide.sidecar(), World::new().sidecar());
}

#[test]
fn each_object_stays_until_no_sidecar_imports_it() {
    let tcp = "ports: [{name: tcp, port: 5432}]";
    let earlier = World::new()
        .service("bank/a", tcp)
        .service("bank/b", tcp)
        .sidecar();
    let released = yaml("egress: [{hosts: [us/*.svc.test, us/*.quintet.invalid]}]");
    let off = World::observing();
    for marks in [
        "labels: {quintet.dev/managed-by: virtualservice}",
        "annotations: {quintet.dev/recommended: 'true'}",
    ] {
        let with = |spec| {
            off.clone().object(
                "Sidecar",
                "shop/lazyxds-front",
                json!({"metadata": yaml(marks), "spec": spec}),
            )
        };
        let entry = with(&earlier).common("ServiceEntry", "logs-tcp-5432");
        assert_eq!(
            [&entry["exportTo"], &entry["addresses"]],
            [&json!(["shop"]), &json!(["10.0.0.0/16"])]
        );
        assert!(with(&released).has_mtls("pay.bank", 80));
    }
}

#[test]
fn a_recommended_sidecar_holds_up_only_its_own_caller() {
    let recommended = json!({"metadata": {"annotations": {"quintet.dev/recommended": "true"}}, "spec": World::new().sidecar()});
    let world = World::new()
        .service("shop/back", "{}")
        .annotate("shop/back", "lazy-xds", "true");
    let world = world.object("Sidecar", "shop/recommended-front", recommended);
    world.is_observed_for("Sidecar shop/recommended-front selects");
    let index = world.index();
    assert_eq!(index.callers[&CALLER.into()].obstacles, [""; 0]);
    assert!(index.callers[&"shop/back".into()].can_be_restricted());
}
