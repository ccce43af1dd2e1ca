//! From the objects in a mesh to what is written for its callers.

mod attribution;
mod callers;
mod children;
mod connections;
mod first_call_objects;
mod first_calls;
mod imports;
mod logging;

mod proxies;
mod retention;
mod routes;
mod status;
mod workloads;

use std::{collections::BTreeSet, sync::Arc};

use quintet::{
    cache::{Listing, Scope},
    meta::Key,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    api::{
        Call, Calls, Settings,
        kinds::{EXTENSIONS, GATEWAY_ROUTES, WORKLOADS},
    },
    model::snapshot::Snapshot,
    plan::{
        self,
        imports::Imports,
        index::{CallerScope, MeshIndex},
    },
};

const CALLER: &str = "shop/front";

const PAY: &str = "*/pay.bank.svc.test";
/// The extension provider that the manual asks for.
const PROVIDER: &str = "{name: lazyxds, envoyTcpAls: {service: logs.us.svc.test}}";

/// Starts with the caller `shop/front`, the Service `bank/pay`, and a mesh
/// configuration that sends logs to the controller.
#[derive(Clone)]
struct World {
    settings: Settings,
    objects: Vec<(&'static str, Key, Value)>,
    learned: Vec<(Key, Calls)>,
}

impl World {
    fn new() -> Self {
        let settings = Settings {
            observe_only: false,
            lazy_routes: false,
            log_misses_only: false,
            root_namespace: "root".into(),
            istio_namespace: "root".into(),
            domain: "test".into(),
            own_service: "us/logs".into(),
        };
        let world = Self {
            settings,
            objects: Vec::new(),
            learned: Vec::new(),
        };
        let world = world.config("{}");
        world
            .service(CALLER, "{}")
            .annotate(CALLER, "lazy-xds", "true")
            .service("bank/pay", "{}")
    }

    fn observing() -> Self {
        let mut world = Self::new();
        world.settings.observe_only = true;
        world
    }

    fn without(mut self, kind: &'static str, key: &str) -> Self {
        self.objects
            .retain(|stored| (stored.0, &stored.1) != (kind, &key.into()));
        self
    }

    fn object(mut self, kind: &'static str, key: &str, mut object: Value) -> Self {
        let key = Key::from(key);
        object["metadata"]["name"] = key.name.as_str().into();
        object["metadata"]["namespace"] = key.namespace.as_str().into();
        self.objects
            .retain(|stored| (stored.0, &stored.1) != (kind, &key));
        self.objects.push((kind, key, object));
        self
    }

    fn with(self, kind: &'static str, key: &str, spec: &str) -> Self {
        self.object(kind, key, json!({"spec": yaml(spec)}))
    }

    /// Unless `spec` says otherwise, it selects `app: <name>` and has one HTTP port.
    /// It has the pod `<name>-pod`, with a sidecar.
    fn service(self, key: &str, spec: &str) -> Self {
        let usual = json!({
            "selector": {"app": Key::from(key).name}, "clusterIPs": ["10.0.0.1"], "ports": [{"name": "http", "port": 80}],
        });
        let spec = overlaid(usual, spec);
        let labels = overlaid(spec["selector"].clone(), "security.istio.io/tlsMode: istio");
        self.pod(&format!("{key}-pod"), &labels.to_string()).object(
            "Service",
            key,
            json!({"spec": spec}),
        )
    }

    fn pod(self, key: &str, labels: &str) -> Self {
        self.object("Pod", key, json!({"metadata": {"labels": yaml(labels)}}))
    }

    fn namespace(self, name: &str, metadata: &str) -> Self {
        self.object("Namespace", name, json!({"metadata": yaml(metadata)}))
    }

    fn config(self, settings: &str) -> Self {
        self.config_map("root/istio", settings)
    }

    fn config_map(self, key: &str, settings: &str) -> Self {
        let usual = yaml(&format!("extensionProviders: [{PROVIDER}]"));
        self.object(
            "ConfigMap",
            key,
            json!({"data": {"mesh": overlaid(usual, settings).to_string()}}),
        )
    }

    fn annotate(mut self, key: &str, name: &str, value: &str) -> Self {
        let object = self
            .objects
            .iter_mut()
            .rfind(|stored| stored.1 == key.into())
            .unwrap();
        object.2["metadata"]["annotations"][name] = value.into();
        self
    }

    fn calls(mut self, caller: &str, target: &str) -> Self {
        let learned = [(
            target.to_owned().into(),
            Call::at(jiff::Timestamp::UNIX_EPOCH),
        )]
        .into();
        self.learned.push((
            caller.into(),
            Calls {
                callees: learned,
                ..Calls::default()
            },
        ));
        self
    }

    /// Hides the namespace `legacy` from istiod.
    fn hiding_legacy(self) -> Self {
        let selectors =
            "discoverySelectors: [{matchExpressions: [{key: legacy, operator: DoesNotExist}]}]";
        self.config(selectors)
            .namespace("legacy", "labels: {legacy: 'yes'}")
    }

    fn all<T: DeserializeOwned>(&self, kind: &str) -> Listing<T> {
        let objects = self.objects.iter().filter(|stored| stored.0 == kind);
        let mut all: Listing<T> = objects
            .map(|stored| {
                (
                    stored.1.clone().into(),
                    Arc::new(T::deserialize(&stored.2).unwrap()),
                )
            })
            .collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    fn index(&self) -> MeshIndex {
        let mesh = Snapshot {
            namespaces: self.all("Namespace"),
            services: self.all("Service"),
            pods: self.all("Pod"),
            sidecars: self.all("Sidecar"),
            envoy_filters: self.all("EnvoyFilter"),
            config_maps: self.all("ConfigMap"),
            istiods: self.all("Istiod"),
            workload_entries: self.all("WorkloadEntry"),
            extensions: EXTENSIONS
                .iter()
                .map(|&kind| (kind, self.all(kind.name)))
                .collect(),
            telemetries: self.all("Telemetry"),
            virtual_services: self.all("VirtualService"),
            gateway_routes: [GATEWAY_ROUTES[0], GATEWAY_ROUTES[6]]
                .map(|kind| (kind, self.all(kind.name)))
                .into(),
            entries: self.all("ServiceEntry"),
            destination_rules: self.all("DestinationRule"),
            peer_authentications: self.all("PeerAuthentication"),
            service_range: "10.0.0.0/16".parse().ok(),
            workloads: WORKLOADS.map(|kind| (kind, self.all(kind.name))).into(),
        };
        MeshIndex::new(
            &self.settings,
            &CallerScope {
                watched: Scope::All,
                kept: Scope::All,
            },
            mesh,
        )
    }

    fn imports_of(&self, key: &str) -> Imports {
        let index = self.index();
        let key = Key::from(key);
        let caller = &index.callers[&key];
        assert!(caller.can_be_restricted(), "{caller:?}");
        let records = self
            .learned
            .iter()
            .filter(|(member, _)| caller.group.members.contains(member));
        plan::imports::imports(&index, &key, caller, records.map(|(_, calls)| calls))
    }

    /// Asserts what the caller imports beyond what it would in a new world.
    #[track_caller]
    fn adds(&self, expected: &[&str]) {
        let usual = Self::new().imports_of(CALLER);
        let imports = self.imports_of(CALLER);
        let added: BTreeSet<String> = imports
            .keys()
            .filter(|import| !usual.contains_key(import))
            .map(ToString::to_string)
            .collect();
        assert_eq!(added, expected.iter().map(ToString::to_string).collect());
    }

    #[track_caller]
    fn is_observed_for(&self, reason: &str) {
        let index = self.index();
        let caller = &index.callers[&CALLER.into()];
        let obstacles = [&caller.choices[..], &caller.obstacles].concat();
        assert!(
            matches!(&obstacles[..], [only] if only.contains(reason)),
            "{obstacles:?} is not just {reason}"
        );
    }

    /// The rules of the caller's Telemetry, in short.
    fn log_rules(&self, misses_only: bool) -> Vec<String> {
        let telemetry =
            plan::children::telemetry(&self.index().callers[&CALLER.into()], misses_only)
                .unwrap_or_default();
        let rules = telemetry["spec"]["accessLogging"]
            .as_array()
            .into_iter()
            .flatten();
        let words = |rule: &Value| {
            let parts = [
                &rule["match"]["mode"],
                &rule["providers"][0]["name"],
                &rule["filter"]["expression"],
            ];
            let words = parts.into_iter().filter_map(|part| part.as_str());
            words
                .chain((rule["disabled"] == true).then_some("off"))
                .collect::<Vec<_>>()
                .join(" ")
        };
        rules.map(words).collect()
    }

    fn sidecar(&self) -> Value {
        plan::children::sidecar(
            &self.index().callers[&CALLER.into()],
            &self.imports_of(CALLER),
        )["spec"]
            .take()
    }
}

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn overlaid(mut usual: Value, changes: &str) -> Value {
    usual
        .as_object_mut()
        .unwrap()
        .extend(yaml(changes).as_object().unwrap().clone());
    usual
}
