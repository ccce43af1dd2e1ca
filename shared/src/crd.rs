//! Prints the CRDs that a chart installs.

use std::io::Write;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

pub fn print(crds: impl IntoIterator<Item = CustomResourceDefinition>) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for mut crd in crds {
        // Deleting a CRD deletes every object of its kind.
        crd.annotations_mut().insert("helm.sh/resource-policy".into(), "keep".into());
        write!(out, "---\n{}", serde_yaml::to_string(&crd)?)?;
    }
    Ok(())
}
