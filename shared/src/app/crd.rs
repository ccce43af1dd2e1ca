//! Prints the CRDs that a chart installs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

/// Prints `crds` as YAML, with the annotations that keep them through an uninstall.
pub fn print(crds: impl IntoIterator<Item = CustomResourceDefinition>) -> anyhow::Result<()> {
    let mut text = String::new();
    for mut crd in crds {
        // Deleting a CRD deletes every object of its kind.
        crd.annotations_mut()
            .insert("helm.sh/resource-policy".into(), "keep".into());
        crd.annotations_mut().insert(
            "argocd.argoproj.io/sync-options".into(),
            "Prune=false,Delete=false".into(),
        );
        text.extend(["---\n", &serde_yaml::to_string(&crd)?]);
    }
    super::command::print(text.trim_end())
}
