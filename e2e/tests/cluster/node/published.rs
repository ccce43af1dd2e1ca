//! What `make publish` and `make push` put into a registry, and installing from there.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use e2e::{Node, Registry, chart::in_checkout, ensure_eq, run, scenarios::Chart, text};
use futures::future::try_join_all;
use k8s_openapi::ByteString;
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::on_clean_node;
use crate::runner::{Test, tests};

/// The variable that names a folder with each architecture's images, as `make dist` writes them.
pub const BUILT: &str = "QUINTET_BUILT";
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn tests() -> Vec<Test> {
    tests![
        each_image_names_what_it_holds,
        a_release_is_signed_and_installs_from_its_registry,
        the_readme_installs_a_controller,
    ]
}

/// A binary names the source files of many of its crates, for its panic messages. That list is
/// independent of the one that the SBOM is made from.
async fn each_image_names_what_it_holds() -> Result<()> {
    let source_folder = Regex::new(r"/registry/src/[^/]+/([\w-]+)-(\d+\.\d+\.\d+)[^/]*/")?;
    for architecture in ARCHITECTURES {
        let mut all_crates = BTreeSet::new();
        for name in Chart::ALL.map(Chart::name) {
            let archive = built(architecture, &format!("{name}.tar"))?;
            let config: Value = serde_json::from_str(&config_in(&archive).await?)?;
            let label =
                |key| &config["config"]["Labels"][format!("org.opencontainers.image.{key}")];
            ensure_eq!(
                [label("title"), label("version"), label("licenses")],
                [name, VERSION, "Apache-2.0"]
            );
            let commit = output("git rev-parse HEAD").await?;
            ensure!(text(label("revision")).starts_with(commit.trim()));

            let root = TempDir::new()?;
            let unpack = r#"crane export - - <"$0" | tar -xC "$1""#;
            run(
                Command::new("sh")
                    .args(["-c", unpack])
                    .arg(&archive)
                    .arg(root.path()),
                "",
            )
            .await?;
            let read = |file: &str| std::fs::read(root.path().join(file));
            let sbom: Value = serde_json::from_slice(&read("sbom.cdx.json")?)?;
            ensure_eq!(sbom["metadata"]["component"]["name"], name);
            let components = sbom["components"].as_array().into_iter().flatten();
            let listed: BTreeSet<String> = components
                .map(|component| {
                    format!(
                        "{} {}",
                        text(&component["name"]),
                        text(&component["version"])
                    )
                })
                .collect();

            let notices = String::from_utf8(read("NOTICES")?)?;
            let binary = read(name)?;
            ensure!(source_folder.is_match(&binary), "{name} names no crate");
            for found in source_folder.captures_iter(&binary) {
                let linked = String::from_utf8(found.extract::<2>().1.join(&b' '))?;
                let is_listed = listed.iter().any(|entry| entry.starts_with(&linked));
                ensure!(is_listed, "the SBOM of {name} lacks {linked}");
                ensure!(
                    notices.contains(&linked),
                    "the notices of {name} lack {linked}"
                );
            }
            let has_test_crate = listed.iter().any(|entry| entry.starts_with("proptest "));
            ensure!(
                !has_test_crate,
                "the SBOM of {name} has a crate of the tests"
            );
            ensure!(
                all_crates.insert(listed),
                "{name} has the crates of another controller"
            );
        }
    }
    Ok(())
}

async fn a_release_is_signed_and_installs_from_its_registry() -> Result<()> {
    on_clean_node(&Chart::ALL, async |node| {
        let registry = Registry::start(node).await?;
        let owner = format!("{}/release", registry.address);
        let (key, other_key) = (Key::generate().await?, Key::generate().await?);
        let mut publish = make(&format!("publish REGISTRY={owner} VERSION=v{VERSION}"))?;
        run(publish.envs(key.environment()), "").await?;

        for name in Chart::ALL.map(Chart::name) {
            let image = pinned_image(&owner, name).await?;
            let index: Value =
                serde_json::from_str(&output(&format!("crane manifest {image}")).await?)?;
            let manifests = index["manifests"].as_array().cloned().unwrap_or_default();
            ensure_eq!(manifests.len(), ARCHITECTURES.len());
            for (manifest, architecture) in manifests.iter().zip(ARCHITECTURES) {
                ensure_eq!(manifest["platform"]["architecture"], architecture);
                let one = format!("{owner}/{name}@{}", text(&manifest["digest"]));
                // The configuration holds the digest of the files, so this is the image that make dist writes.
                let archive = built(architecture, &format!("{name}.tar"))?;
                ensure_eq!(
                    output(&format!("crane config {one}")).await?,
                    config_in(&archive).await?
                );
                key.verify("verify", &one).await?;
                let sbom = std::fs::read(built(architecture, &format!("{name}.cdx.json"))?)?;
                let is_own =
                    key.attested_sbom(&one).await? == serde_json::from_slice::<Value>(&sbom)?;
                ensure!(is_own, "{one} has the SBOM of another image");
            }
            for signed in [image, format!("{owner}/charts/{name}:{VERSION}")] {
                key.verify("verify", &signed).await?;
                ensure!(other_key.verify("verify", &signed).await.is_err());
            }
        }

        let unsigned = run(&mut make(&format!("push REGISTRY={owner}"))?, "").await;
        ensure!(unsigned.is_err_and(|error| error.to_string().contains("is a signed release")));

        try_join_all(Chart::ALL.map(|chart| install(node, &owner, chart))).await?;
        for chart in Chart::ALL {
            chart.run_core_job(node).await?;
        }
        Ok(())
    })
    .await
}

async fn the_readme_installs_a_controller() -> Result<()> {
    let chart = Chart::ScaleToZero;
    on_clean_node(&[chart], async |node| {
        let registry = Registry::start(node).await?;
        let owner = format!("{}/team", registry.address);
        // As people paste it.
        let typed = format!("oci://{}/Team/", registry.address);
        run(
            &mut make(&format!(
                "push REGISTRY={typed} CONTROLLER={}",
                chart.name()
            ))?,
            "",
        )
        .await?;
        install(node, &owner, chart).await?;
        chart.run_core_job(node).await
    })
    .await
}

/// Installs the chart from the registry, and checks that the node has pulled the pinned image.
async fn install(node: &Node, owner: &str, chart: Chart) -> Result<()> {
    let name = chart.name();
    chart.prepare(&node.api).await?;
    let source = format!("oci://{owner}/charts/{name}");
    node.install_from(&source, name, &chart.values(&node.name))
        .await?;
    let image = pinned_image(owner, name).await?;
    let pulls =
        "-n quintet get events --field-selector reason=Pulled -o jsonpath={.items[*].message}";
    let pulled = format!("Successfully pulled image \"{image}\"");
    e2e::eventually("the node reports the pull", async || {
        let messages = node.api.kubectl(pulls).await?;
        ensure!(messages.contains(&pulled), "{messages}");
        Ok(())
    })
    .await
}

/// The image that the pushed chart names, which must be pinned to what the version's tag holds.
async fn pinned_image(owner: &str, name: &str) -> Result<String> {
    let values = output(&format!(
        "helm show values --plain-http oci://{owner}/charts/{name}"
    ))
    .await?;
    let image = &serde_yaml::from_str::<Value>(&values)?["image"];
    let [repository, tag, digest] = ["repository", "tag", "digest"].map(|key| text(&image[key]));
    let tagged = format!("{owner}/{name}:{VERSION}");
    ensure_eq!(format!("{repository}:{tag}"), tagged);
    ensure_eq!(
        digest,
        output(&format!("crane digest {tagged}")).await?.trim()
    );
    Ok(format!("{tagged}@{digest}"))
}

/// A cosign key pair.
struct Key(TempDir);

impl Key {
    async fn generate() -> Result<Self> {
        let key = Self(TempDir::new()?);
        let mut cosign = Command::new("cosign");
        cosign.arg("generate-key-pair").envs(key.environment());
        run(cosign.current_dir(&key.0), "").await?;
        Ok(key)
    }

    fn environment(&self) -> [(&str, PathBuf); 2] {
        [
            ("COSIGN_KEY", self.0.path().join("cosign.key")),
            ("COSIGN_PASSWORD", "password".into()),
        ]
    }

    async fn attested_sbom(&self, image: &str) -> Result<Value> {
        let envelope = self
            .verify("verify-attestation --type cyclonedx", image)
            .await?;
        let statement =
            ByteString::deserialize(&serde_json::from_str::<Value>(&envelope)?["payload"])?;
        Ok(serde_json::from_slice::<Value>(&statement.0)?["predicate"].take())
    }

    async fn verify(&self, verb: &str, reference: &str) -> Result<String> {
        let mut cosign = Command::new("cosign");
        cosign.args(verb.split(' ')).current_dir(&self.0);
        run(
            cosign.args(["--key=cosign.pub", "--private-infrastructure", reference]),
            "",
        )
        .await
    }
}

fn built(architecture: &str, file: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(std::env::var(BUILT)?)
        .join(architecture)
        .join(file))
}

async fn config_in(archive: &Path) -> Result<String> {
    run(
        Command::new("tar")
            .arg("-xOf")
            .arg(archive)
            .arg("config.json"),
        "",
    )
    .await
}

fn make(arguments: &str) -> Result<Command> {
    let mut make = Command::new("make");
    make.args(arguments.split(' '))
        .current_dir(in_checkout("")?);
    // Cargo describes this crate to its tests in these, and ring is built again whenever they change.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            make.env_remove(name);
        }
    }
    Ok(make)
}

/// Runs a command line, which is split at spaces.
async fn output(line: &str) -> Result<String> {
    let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
    run(Command::new(program).args(arguments.split(' ')), "").await
}
