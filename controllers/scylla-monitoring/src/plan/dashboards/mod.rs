//! The dashboards. `catalogue` says what is on each, and `dashboard` turns that into Grafana's JSON.

mod catalogue;
mod dashboard;
mod query;

use crate::{api::spec::Flavour, model::Stack};

/// A folder of dashboards in Grafana, which is one ConfigMap.
pub struct Folder {
    pub name: &'static str,
    /// The name and the JSON of each dashboard.
    pub files: Vec<(String, String)>,
}

impl Folder {
    /// The name of the folder's ConfigMap.
    pub fn config_map_name(&self, stack: &Stack) -> String {
        stack.name(&format!("grafana-scylladb-dashboards-{}", self.name))
    }
}

/// The dashboards of `stack`. The overview is the first file of the first folder.
pub fn folders(stack: &Stack, has_alternator: bool) -> Vec<Folder> {
    let mut scylla = vec![catalogue::overview()];
    if stack.flavour == Flavour::Platform {
        scylla.extend([
            catalogue::nodes(),
            catalogue::cql(),
            catalogue::tables(),
            catalogue::io(),
            catalogue::os(),
        ]);
        if has_alternator {
            scylla.push(catalogue::alternator());
        }
    }
    let mut folders = vec![Folder {
        name: "scylladb-latest",
        files: scylla
            .iter()
            .map(|dashboard| dashboard.file(stack))
            .collect(),
    }];
    if stack.manager().is_some() {
        folders.push(Folder {
            name: "manager-3",
            files: vec![catalogue::manager().file(stack)],
        });
    }
    folders
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::stack::tests::stack;

    #[test]
    fn panels_fill_the_grid_and_never_overlap() {
        let stack = stack("main", &json!({"prometheus": {"manager": {}}})).unwrap();
        let files: Vec<_> = folders(&stack, true)
            .into_iter()
            .flat_map(|folder| folder.files)
            .collect();
        assert_eq!(files.len(), 8);
        for (name, text) in files {
            let dashboard: Value = serde_json::from_str(&text).unwrap();
            assert!(dashboard["uid"].as_str().unwrap().len() <= 40, "{name}");
            let mut cells = std::collections::BTreeSet::new();
            for panel in dashboard["panels"].as_array().unwrap() {
                let [x, y, width, height] = ["x", "y", "w", "h"]
                    .map(|component| panel["gridPos"][component].as_u64().unwrap());
                let mut covered = (y..y + height)
                    .flat_map(|row| (x..x + width).map(move |column| row * 24 + column));
                assert!(
                    x + width <= 24 && covered.all(|cell| cells.insert(cell)),
                    "{name}: {}",
                    panel["title"]
                );
            }
            assert_eq!(
                cells.last().map(|last| last + 1),
                Some(cells.len() as u64),
                "{name} has a gap"
            );
        }
    }
}
