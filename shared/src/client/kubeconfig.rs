//! Reads a kubeconfig as kubectl does, which forgives more than kube.

use kube::{
    Config,
    config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::{ExposeSecret, SecretString};

use crate::parse::parse_url;

/// Drops the fields that are empty, and the white space that copying and wrapping leave in the others.
pub fn tidy(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    kubeconfig
        .clusters
        .iter_mut()
        .filter_map(|named| named.cluster.as_mut())
        .for_each(tidy_cluster);
    kubeconfig
        .auth_infos
        .iter_mut()
        .filter_map(|named| named.auth_info.as_mut())
        .for_each(tidy_user);
    for context in kubeconfig
        .contexts
        .iter_mut()
        .filter_map(|named| named.context.as_mut())
    {
        context.namespace = context.namespace.as_deref().and_then(without_white_space);
    }
    kubeconfig
}

/// The settings of one `context` of a kubeconfig that is [`tidy`], or of its current one.
pub async fn config(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config, String> {
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| explain(&error))?;
    parse_url(&config.cluster_url.to_string(), "https")
        .map_err(|why| format!("its server {why}"))?;
    Ok(config)
}

/// Says what is wrong with a kubeconfig. kube's message may quote the file, credentials included.
pub fn explain(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => {
                format!(
                    "it is not a kubeconfig: the YAML is wrong at line {}, column {}",
                    at.line(),
                    at.column()
                )
            }
            None => "it is not a kubeconfig".into(),
        },
        KubeconfigError::CurrentContextNotSet => "it has no current-context".into(),
        KubeconfigError::LoadContext(_) => {
            "it lacks the context that is chosen, or named by current-context".into()
        }
        KubeconfigError::LoadClusterOfContext(_) => "its context names no cluster".into(),
        KubeconfigError::ParseClusterUrl(_) => {
            "its server must be a URL such as https://example.com:6443".into()
        }
        other => other.to_string(),
    }
}

fn tidy_cluster(cluster: &mut Cluster) {
    for field in [
        &mut cluster.certificate_authority_data,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
    ] {
        *field = field.as_deref().and_then(without_white_space);
    }
    cluster
        .certificate_authority
        .take_if(|path| names_no_file(path));
    if let Some(Ok(url)) = cluster
        .server
        .as_deref()
        .map(|server| parse_url(server, "https"))
    {
        cluster.server = Some(url.to_string());
    }
}

fn tidy_user(user: &mut AuthInfo) {
    user.client_certificate_data = user
        .client_certificate_data
        .as_deref()
        .and_then(without_white_space);
    for secret in [&mut user.token, &mut user.client_key_data] {
        *secret = secret
            .as_ref()
            .and_then(|secret| without_white_space(secret.expose_secret()))
            .map(SecretString::from);
    }
    for path in [
        &mut user.token_file,
        &mut user.client_certificate,
        &mut user.client_key,
    ] {
        path.take_if(|path| names_no_file(path));
    }
    for name in [
        &mut user.username,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ] {
        name.take_if(|name| name.is_empty());
    }
}

/// `text` with all white space removed, for a value that may hold none. `None` if nothing is left.
fn without_white_space(text: &str) -> Option<String> {
    Some(text.split_whitespace().collect::<String>()).filter(|rest| !rest.is_empty())
}

/// Whether `path` was empty in the file. kube resolves an empty path to the kubeconfig's folder.
fn names_no_file(path: &str) -> bool {
    path.is_empty() || path.ends_with('/')
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    async fn load(cluster: &str, user: &str) -> Result<Config, String> {
        let text = format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u, namespace: ''}}}}]\n\
             clusters: [{{name: k, cluster: {cluster}}}]\nusers: [{{name: u, user: {user}}}]"
        );
        config(
            tidy(Kubeconfig::from_yaml(&text).map_err(|error| explain(&error))?),
            None,
        )
        .await
    }

    #[tokio::test]
    async fn line_breaks_empty_fields_and_a_bare_server_are_read_as_meant() {
        let cluster = r#"{server: "127.0.0.1:1", certificate-authority: "", certificate-authority-data: "YWJj\nZGVm\n"}"#;
        let user =
            r#"{token: "abc\n", client-key: "", client-key-data: "", username: "", password: ""}"#;
        let config = load(cluster, user).await.unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:1/");
        assert_eq!(config.default_namespace, "default");
        assert_eq!(
            config.auth_info.token.as_ref().unwrap().expose_secret(),
            "abc"
        );
        assert_eq!(
            [&config.auth_info.client_key, &config.auth_info.username],
            [&None, &None]
        );
    }

    #[tokio::test]
    async fn what_cannot_work_is_named_and_not_quoted() {
        let server = "{server: 'http://127.0.0.1:1'}";
        let broken = load(server, "{token: hunter2").await.unwrap_err();
        assert!(
            broken.contains("at line 4") && !broken.contains("hunter2"),
            "{broken}"
        );
        for server in ["{server: 'a b'}", "{server: /path}", "{server: 'ftp://a'}"] {
            assert!(
                load(server, "{}")
                    .await
                    .unwrap_err()
                    .starts_with("its server must be a URL"),
                "{server}"
            );
        }
        let config = load(server, r#"{token: "a\0"}"#).await.unwrap();
        let refusal = crate::client::Cluster::connect(config, "test", Duration::from_secs(1))
            .err()
            .unwrap();
        assert!(refusal.message.contains("token"), "{refusal}");
    }
}
