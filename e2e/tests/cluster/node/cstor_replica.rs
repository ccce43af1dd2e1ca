//! cstor-replica in a pod like OpenEBS's, and the Jobs that copy a volume out. The engine is the stand-in.

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, Node, ThirdParty,
    chart::{NAMESPACE, helm},
    ensure_eq, run,
    scenarios::{
        cstor_objects::{BLOCK_DEVICE, CLAIM, INSTANCE, claim_device, instance, pool_deployment},
        cstor_replica::{EXAMPLE, REPLICA},
    },
    text,
};
use quintet::meta::{Kind, kinds};
use serde_json::{Value, json};

use crate::runner::Test;

const IMAGE: &str = "localhost/quintet/pool:dev";
/// The node's folder for the pool's disk, and for the claims.
const FOLDER: &str = "/run/quintet-pool";
const POOL: &str = "quintet/pool-a";
const VOLUME: Kind = Kind::new("v1", "PersistentVolume", "persistentvolumes");

pub fn tests() -> Vec<Test> {
    vec![Test::new(
        "node::cstor_replica",
        "a_pools_pod_is_taken_over_and_its_volume_copied_out",
        a_pools_pod_is_taken_over_and_its_volume_copied_out,
    )]
}

/// Runs `script` in the pool's pod, or in the pod that stands for the node.
async fn shell(api: &Api, pod: &str, script: &str) -> Result<String> {
    let script = format!("set -e; cd {FOLDER}; {script}");
    run(
        api.command("kubectl")
            .args(["-n", NAMESPACE, "exec", pod, "--", "sh", "-c", &script]),
        "",
    )
    .await
}

async fn a_pools_pod_is_taken_over_and_its_volume_copied_out() -> Result<()> {
    let node = Node::connect().await?;
    let api = &node.api;
    let uid = install_openebs(&node).await?;
    let original = api.get(kinds::DEPLOYMENT, POOL).await?["spec"]["template"].take();

    node.install("cstor-replica", &json!({"pool": {"deployment": "pool-a"}}))
        .await?;
    api.until(INSTANCE, POOL, "is online", |pool| {
        pool["status"]["phase"] == "ONLINE"
    })
    .await?;
    api.apply(
        NAMESPACE,
        &EXAMPLE.replace("our-instance", &uid).replace("5Gi", "8Mi"),
    )
    .await?;
    api.until(REPLICA, "quintet/pvc-ours", "has a volume", |replica| {
        replica["status"]["phase"] == "Offline"
    })
    .await?;
    let fill = "mkdir files; echo precious >files/data; mkfs.ext4 -q -d files image 8M >&2; truncate -s 8M image
        zfs set standin:status=Healthy cstor-pool/pvc-ours; zfs write cstor-pool/pvc-ours 0 image; sha256sum <image";
    let checksum = shell(api, "deployment/pool-a", fill).await?;

    let verdicts = job_log(&node, "check", json!({"checkOnly": true})).await?;
    ensure!(
        verdicts.starts_with("cstor-pool: keep") && verdicts.contains("pvc-ours: keep: Healthy"),
        "{verdicts}"
    );

    let device = shell(
        api,
        "node",
        "truncate -s 8M block; losetup --find --show block",
    )
    .await?;
    let copied = copy_to_block(&node, device.trim()).await;
    shell(api, "node", &format!("losetup --detach {device}")).await?;
    ensure_eq!(copied?, checksum);

    shell(api, "node", "mkdir claim").await?;
    copy_into(&node, "Filesystem", &format!("{FOLDER}/claim")).await?;
    let files = shell(
        api,
        "node",
        "cd claim; read content <data; echo $content * .[!.]*",
    )
    .await?;
    ensure_eq!(files, "precious data lost+found .[!.]*\n");
    let datasets = shell(
        api,
        "deployment/pool-a",
        "zfs list -H -r -t all -o name cstor-pool",
    )
    .await?;
    ensure_eq!(datasets, "cstor-pool\ncstor-pool/pvc-ours\n");

    api.delete(REPLICA, "quintet/pvc-ours").await?;
    api.delete(INSTANCE, POOL).await?;
    api.until_gone(INSTANCE, POOL).await?;
    node.uninstall("cstor-replica").await?;
    ensure_eq!(
        api.get(kinds::DEPLOYMENT, POOL).await?["spec"]["template"],
        original
    );
    api.kubectl("-n quintet delete deployment/pool-a pod/node")
        .await
        .map(drop)
}

/// Makes what OpenEBS has before its sidecar creates a pool. Returns the instance's UID.
async fn install_openebs(node: &Node) -> Result<String> {
    let api = &node.api;
    for crds in [
        ThirdParty::CSTOR,
        ThirdParty::CSTOR_POOL,
        ThirdParty::CSTOR_OPERATIONS,
    ] {
        crds.install(api).await?;
    }
    // A part of the rights of OpenEBS's account.
    let rules = json!([
        {"apiGroups": ["openebs.io", "cstor.openebs.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["nodes", "namespaces", "events"], "verbs": ["*"]},
        {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["get"]},
    ]);
    let account = "openebs-cstor-operator";
    api.put(
        kinds::SERVICE_ACCOUNT,
        &format!("{NAMESPACE}/{account}"),
        json!({}),
    )
    .await?;
    api.put(kinds::CLUSTER_ROLE, account, json!({"rules": rules}))
        .await?;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": account},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
    });
    api.put(kinds::CLUSTER_ROLE_BINDING, account, binding)
        .await?;

    let [mounts, volumes] = [
        json!([{"name": "dev", "mountPath": "/dev"}, {"name": "pool", "mountPath": FOLDER}]),
        json!([{"name": "dev", "hostPath": {"path": "/dev"}}, {"name": "pool", "hostPath": {"path": FOLDER, "type": "DirectoryOrCreate"}}]),
    ];
    let container = json!({"name": "main", "image": IMAGE, "securityContext": {"privileged": true}, "volumeMounts": mounts});
    let pod = json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container], "volumes": volumes}});
    node.start_pod("quintet/node", pod).await?;
    shell(api, "node", "truncate -s 1G disk").await?;
    claim_device(api, "quintet/disk", &format!("{FOLDER}/disk"), None).await?;
    api.patch(
        BLOCK_DEVICE,
        "quintet/disk",
        json!({"metadata": {"labels": {"kubernetes.io/hostname": node.name}}}),
    )
    .await?;
    api.patch(
        CLAIM,
        "quintet/disk",
        json!({"metadata": {"finalizers": null}}),
    )
    .await?;

    let mut pool = instance("stripe", "disk");
    pool["spec"]["hostName"] = node.name.as_str().into();
    api.put(INSTANCE, POOL, pool).await?;
    let uid = text(&api.get(INSTANCE, POOL).await?["metadata"]["uid"]).to_owned();
    api.put(
        kinds::DEPLOYMENT,
        POOL,
        pool_deployment("pool-a", &uid, IMAGE, FOLDER),
    )
    .await?;
    api.kubectl("-n quintet rollout status deployment/pool-a --timeout=2m")
        .await?;
    Ok(uid)
}

/// Installs a release whose `values` make the Job `mode`, and has Helm wait as the manual says. Returns
/// the Job's log, as an error if Helm fails.
async fn job_log(node: &Node, mode: &str, mut values: Value) -> Result<String> {
    values["pool"] = json!({"deployment": "pool-a"});
    let install = [
        "install",
        "--wait",
        "--wait-for-jobs",
        "--timeout=2m",
        "job",
    ];
    let installed = helm(node.api.command("helm"), &install, "cstor-replica", &values).await;
    let log = node
        .api
        .kubectl(&format!(
            "-n quintet logs job/job-cstor-replica-{mode}-1 -c {mode}"
        ))
        .await?;
    node.uninstall("job").await?;
    installed.context(log.clone()).map(|_| log)
}

/// Returns the checksum of `device` afterwards.
async fn copy_to_block(node: &Node, device: &str) -> Result<String> {
    let log = copy_into(node, "Block", device).await?;
    ensure!(log.contains("verified 8 of 8 MiB"), "{log}");
    shell(
        &node.api,
        "node",
        &format!("e2fsck -f -n {device} >&2; sha256sum <{device}"),
    )
    .await
}

/// Copies the volume into a claim of another storage class, which has `path` of the node.
async fn copy_into(node: &Node, volume_mode: &str, path: &str) -> Result<String> {
    let api = &node.api;
    let common = json!({"storageClassName": "other", "volumeMode": volume_mode, "accessModes": ["ReadWriteOnce"]});
    let with = |more: Value| {
        let mut spec = common.clone();
        json_patch::merge(&mut spec, &more);
        json!({"spec": spec})
    };
    let on_node = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]}]});
    let volume = json!({"capacity": {"storage": "8Mi"}, "local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}});
    let name = volume_mode.to_lowercase();
    api.put(VOLUME, &name, with(volume)).await?;
    let claim = json!({"volumeName": name, "resources": {"requests": {"storage": "8Mi"}}});
    api.put(
        kinds::PERSISTENT_VOLUME_CLAIM,
        &format!("{NAMESPACE}/{name}"),
        with(claim),
    )
    .await?;

    let values = json!({"export": {"volume": "pvc-ours", "claim": name}});
    let log = job_log(node, "export", values.clone()).await?;
    let again = job_log(node, "export", values)
        .await
        .err()
        .context("a full claim was overwritten")?;
    ensure!(again.to_string().contains("give --overwrite"), "{again:#}");
    api.kubectl(&format!("-n quintet delete pvc/{name} pv/{name}"))
        .await?;
    Ok(log)
}
