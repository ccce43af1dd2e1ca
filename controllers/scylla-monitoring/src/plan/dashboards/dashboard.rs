//! A dashboard, and how it becomes Grafana's JSON.

use quintet::meta::sha256;
use serde_json::{Value, json};

use super::query::Query;
use crate::{
    model::{Component, Stack},
    plan::promql::{NODE_UP, scoped},
};

/// The dashboards' variables: the name, the label and the matcher of each. None of them selects a
/// stack, so that one Prometheus can show a cluster that spans namespaces.
const FILTERS: [(&str, &str, &str); 4] = [
    ("namespace", "Namespace", r#"namespace=~"$namespace""#),
    ("cluster", "Cluster", r#"cluster="$cluster""#),
    ("dc", "Datacenter", r#"dc=~"$dc""#),
    ("node", "Node", r#"instance=~"$node""#),
];
const GRID_WIDTH: usize = 24;

/// One dashboard, before it is tied to a stack.
pub struct Dashboard {
    pub id: &'static str,
    pub title: &'static str,
    /// How many of [`FILTERS`] it has.
    pub filters: usize,
    /// The choices for `$by`. The first is the default.
    pub groupings: &'static [&'static str],
    pub rows: Vec<(&'static str, Vec<Panel>)>,
}

/// One graph or number.
pub struct Panel {
    pub kind: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    pub queries: Vec<Query>,
    /// How many of [`FILTERS`] apply to it, if fewer than to its dashboard.
    pub filters: Option<usize>,
}

impl Dashboard {
    /// The dashboard's file name and JSON. One Grafana may load the dashboards of many stacks, so the
    /// names and ids include the stack's.
    pub fn file(&self, stack: &Stack) -> (String, String) {
        let key = &stack.key;
        let tag = format!("scylladb-{}", &sha256(stack.key.to_string())[..8]);
        let whose = if stack.runs(Component::Grafana) {
            String::new()
        } else {
            format!(" ({key})")
        };
        let dashboard = json!({
            "uid": format!("{tag}-{}", self.id),
            "title": format!("ScyllaDB {}{whose}", self.title),
            "tags": ["scylladb", tag],
            "schemaVersion": 41,
            "editable": false,
            "graphTooltip": 1,
            "refresh": format!("{}s", stack.scrape_seconds.max(30)),
            "time": {"from": "now-1h", "to": "now"},
            "links": [{
                "type": "dashboards", "title": "ScyllaDB", "tags": [tag], "icon": "dashboard", "tooltip": "", "url": "",
                "asDropdown": true, "targetBlank": false, "includeVars": true, "keepTime": true,
            }],
            "annotations": {"list": []},
            "templating": {"list": self.variables(&key.namespace)},
            "panels": self.panels(stack.scrape_seconds),
        });
        (
            format!("{}_{}_{}.json", key.namespace, key.name, self.id),
            dashboard.to_string(),
        )
    }

    fn variables(&self, own_namespace: &str) -> Vec<Value> {
        let choice = |value: &str| json!({"text": value, "value": value});
        let mut variables = vec![
            json!({"type": "datasource", "name": "datasource", "label": "Source", "query": "prometheus"}),
        ];
        for (position, &(name, label, matcher)) in FILTERS.iter().enumerate().take(self.filters) {
            // `up` is there for a node that is down, too.
            let nodes = scoped(NODE_UP, &matchers(position)).replace("{,", "{");
            let source = matcher.split('=').next().unwrap_or_default();
            let mut variable = json!({
                "type": "query", "name": name, "label": label, "datasource": datasource(),
                "query": format!("label_values({nodes}, {source})"), "refresh": 2, "sort": 1,
            });
            if matcher.contains("=~") {
                variable["multi"] = true.into();
                variable["includeAll"] = true.into();
                variable["allValue"] = ".*".into();
                variable["current"] = choice(if position == 0 {
                    own_namespace
                } else {
                    "$__all"
                });
            }
            variables.push(variable);
        }
        if let [first, ..] = self.groupings {
            // Commas separate the choices.
            let query = self
                .groupings
                .iter()
                .map(|by| by.replace(',', r"\,"))
                .collect::<Vec<_>>()
                .join(",");
            variables.push(
                json!({"type": "custom", "name": "by", "label": "Group by", "query": query, "current": choice(first)}),
            );
        }
        variables
    }

    /// The panels, with their positions. Each row's panels share its
    /// width, in lines of up to six numbers or three graphs.
    fn panels(&self, scrape_seconds: u64) -> Vec<Value> {
        let mut placed = Vec::new();
        let mut y = 0;
        for (title, panels) in &self.rows {
            let position = json!({"x": 0, "y": y, "w": GRID_WIDTH, "h": 1});
            placed.push(json!({"type": "row", "title": title, "collapsed": false, "panels": [], "gridPos": position}));
            y += 1;
            for alike in panels.chunk_by(|a, b| a.kind == b.kind) {
                let (most, height) = if alike[0].kind == "stat" {
                    (6, 4)
                } else {
                    (3, 8)
                };
                let lines = alike.len().div_ceil(most);
                for line in alike.chunks(alike.len().div_ceil(lines)) {
                    let edge = |column: usize| column * GRID_WIDTH / line.len();
                    for (column, panel) in line.iter().enumerate() {
                        let position = json!({"x": edge(column), "y": y, "w": edge(column + 1) - edge(column), "h": height});
                        let matchers = matchers(panel.filters.unwrap_or(self.filters));
                        placed.push(panel.render(&matchers, &position, scrape_seconds));
                    }
                    y += height;
                }
            }
        }
        for (panel, id) in placed.iter_mut().zip(1..) {
            panel["id"] = json!(id);
        }
        placed
    }
}

impl Panel {
    fn render(&self, matchers: &str, position: &Value, scrape_seconds: u64) -> Value {
        // Someone else's datasource may assume more frequent scrapes, which would empty every rate. Grafana takes the
        // step from the panel's interval, and the window of a rate from the query's.
        let interval = format!("{scrape_seconds}s");
        // Over a range, a number would go on showing its last value after its source has gone.
        let is_instant = self.kind == "stat";
        let targets = self.queries.iter().zip('A'..).map(|(query, name)| {
            json!({
                "refId": name, "expr": scoped(&query.expr, matchers), "legendFormat": query.legend,
                "interval": interval, "instant": is_instant, "range": !is_instant,
            })
        });
        let mut defaults = json!({"unit": self.unit, "min": 0});
        if self.kind == "stat" {
            // The default thresholds would turn any number over 80 red.
            defaults["color"] = json!({"mode": "fixed", "fixedColor": "text"});
        }
        json!({
            "type": self.kind, "title": self.title, "gridPos": position, "datasource": datasource(),
            "interval": interval,
            "fieldConfig": {"defaults": defaults, "overrides": []},
            "targets": targets.collect::<Vec<_>>(),
        })
    }
}

fn matchers(count: usize) -> String {
    FILTERS[..count]
        .iter()
        .map(|(_, _, matcher)| *matcher)
        .collect::<Vec<_>>()
        .join(",")
}

fn datasource() -> Value {
    json!({"type": "prometheus", "uid": "${datasource}"})
}
