//! The release's commands, flags and chart values still exist, and take what they took.

use std::{collections::BTreeSet, ffi::OsStr};

use anyhow::{Context, Result, ensure};
use e2e::{
    chart::{in_checkout, template},
    run,
    scenarios::Chart,
};
use regex::Regex;
use serde_json::Value;
use tokio::process::Command;

use super::released::Released;

pub async fn documented_flags_are_accepted() -> Result<()> {
    let released = Released::find()?;
    // A flag, or the variable that stands for one.
    let name = Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)|\[env: (\w+)")?;
    // A flag with its default. No other flag's `<VALUE>` comes between.
    let default = Regex::new(r"(--[a-z-]+) <\w+>[^<]*?\[default: (\S+)\]")?;
    let names_in = |help: &str| -> BTreeSet<String> {
        let names = name.captures_iter(help);
        names
            .map(|found| found.extract::<1>().1[0].into())
            .collect()
    };

    for chart in Chart::ALL {
        let (old, new) = (released.binary(chart), chart.name());
        let overview = help(&old, &[]).await?;
        ensure!(commands_in(&overview).any(|command| command == "run"));
        for command in commands_in(&overview) {
            let old_help = help(&old, &[command]).await?;
            let missing = &names_in(&old_help) - &names_in(&help(new, &[command]).await?);
            ensure!(missing.is_empty(), "{new} {command} has lost {missing:?}");

            // The arguments before --help are parsed, and nothing is run.
            for found in default.captures_iter(&old_help) {
                let (_, [flag, value]) = found.extract();
                let arguments = [command, &format!("{flag}={value}")];
                // Some defaults are descriptions, which the release refuses too.
                if help(&old, &arguments).await.is_ok() {
                    help(new, &arguments).await?;
                }
            }
        }
    }
    Ok(())
}

async fn help(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<String> {
    run(Command::new(program).args(arguments).arg("--help"), "").await
}

fn commands_in(help: &str) -> impl Iterator<Item = &str> {
    help.lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next())
        .filter(|command| *command != "help")
}

/// The values that are no longer accepted, each with the words of `CHANGELOG.md` that say so.
const RETIRED: [(&str, &str); 1] = [(
    r#".firstCall as "passthrough""#,
    "`firstCall: passthrough` is gone",
)];

pub async fn documented_values_are_accepted() -> Result<()> {
    let released = Released::find()?;
    let changelog = std::fs::read_to_string(in_checkout("CHANGELOG.md")?)?;
    let is_retired = |value: &String| {
        RETIRED
            .iter()
            .any(|(retired, words)| retired == value && changelog.contains(words))
    };
    for chart in Chart::ALL {
        let name = chart.name();
        let path = format!("charts/{name}/values.schema.json");
        let old = values_in(&serde_json::from_str(&released.read(&path)?)?, "");
        let new = std::fs::read_to_string(in_checkout(&path)?)?;
        let mut missing = &old - &values_in(&serde_json::from_str(&new)?, "");
        missing.retain(|value| !is_retired(value));
        ensure!(!old.is_empty(), "the release's {path} has no values");
        ensure!(missing.is_empty(), "{name} has lost {missing:?}");

        // All of the release's defaults, as `helm upgrade --reuse-values` passes them.
        let defaults = released.read(&format!("charts/{name}/values.yaml"))?;
        let mut values = serde_yaml::from_str(&defaults)?;
        json_patch::merge(&mut values, &chart.values("node"));
        template(&[name], name, &values)
            .await
            .with_context(|| format!("{name} refuses the release's defaults"))?;
    }
    Ok(())
}

/// The path of each value in `schema`, alone and with each type and each choice that it takes.
fn values_in(schema: &Value, path: &str) -> BTreeSet<String> {
    let forms = ["type", "enum"]
        .into_iter()
        .flat_map(|key| match &schema[key] {
            Value::Null => Vec::new(),
            Value::Array(forms) => forms.clone(),
            form => vec![form.clone()],
        });
    let mut values: BTreeSet<String> = forms.map(|form| format!("{path} as {form}")).collect();
    values.insert(path.into());
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        values.extend(values_in(property, &format!("{path}.{name}")));
    }
    values
}
