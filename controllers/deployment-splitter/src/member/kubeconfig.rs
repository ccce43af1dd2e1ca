//! Validates a member's kubeconfig. Whoever can write the Secret must not thereby run programs in
//! the controller's pod, or send that pod's files, such as its token, to a server of their choice.

use std::borrow::Cow;

use kube::{
    Config,
    config::{AuthInfo, Cluster, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext},
};
use quintet::{
    client::kubeconfig::{config, explain, tidy},
    outcome::{CommonReason, Error, Result},
};

/// Reads the kubeconfig in `bytes`. Unless it `is_trusted`, its credentials must be inline.
pub fn parse(bytes: &[u8], is_trusted: bool) -> Result<Kubeconfig> {
    let text = decode(bytes).ok_or_else(|| invalid("it is not UTF-8 or UTF-16 text"))?;
    let kubeconfig = tidy(Kubeconfig::from_yaml(&text).map_err(|error| invalid(&explain(&error)))?);
    if !is_trusted {
        check_inline(&kubeconfig)?;
    }
    Ok(kubeconfig)
}

/// Fails if `kubeconfig` would run a program or read a file.
pub fn check_inline(kubeconfig: &Kubeconfig) -> Result<()> {
    match forbidden_field(kubeconfig) {
        Some(field) => Err(invalid(&format!(
            "it uses {field}; only inline credentials are accepted without --trust-kubeconfigs"
        ))),
        None => Ok(()),
    }
}

/// The settings of `context`, or else of the current context.
pub async fn load(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config> {
    config(kubeconfig, context)
        .await
        .map_err(|why| invalid(&why))
}

/// A kubeconfig with one cluster and one user.
pub fn single(cluster: Cluster, user: AuthInfo) -> Kubeconfig {
    let name = || "member".to_owned();
    let context = Context {
        cluster: name(),
        user: Some(name()),
        ..Context::default()
    };
    Kubeconfig {
        api_version: Some("v1".into()),
        kind: Some("Config".into()),
        clusters: vec![NamedCluster {
            name: name(),
            cluster: Some(cluster),
            ..NamedCluster::default()
        }],
        auth_infos: vec![NamedAuthInfo {
            name: name(),
            auth_info: Some(user),
            ..NamedAuthInfo::default()
        }],
        contexts: vec![NamedContext {
            name: name(),
            context: Some(context),
            ..NamedContext::default()
        }],
        current_context: Some(name()),
        ..Kubeconfig::default()
    }
}

/// `kubeconfig`, in which the user of the current context has `token`.
pub fn with_token(mut kubeconfig: Kubeconfig, token: &str) -> Kubeconfig {
    let mut contexts = kubeconfig.contexts.iter();
    let current = contexts.find(|named| Some(&named.name) == kubeconfig.current_context.as_ref());
    let name = current.and_then(|named| named.context.as_ref()?.user.as_ref());
    for named in &mut kubeconfig.auth_infos {
        if Some(&named.name) == name {
            named.auth_info.get_or_insert_default().token = Some(token.into());
        }
    }
    kubeconfig
}

/// `kubeconfig` as YAML.
pub fn to_text(kubeconfig: &Kubeconfig) -> Result<String> {
    serde_yaml::to_string(kubeconfig)
        .map_err(|error| Error::caused_by(CommonReason::EncodingFailed, &error))
}

fn invalid(why: &str) -> Error {
    Error::wait(CommonReason::InvalidKubeconfig, why)
}

/// Decodes text by its byte order mark. PowerShell's `>` writes UTF-16.
pub(super) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { None } else { Some(text) }
}

/// The first field that would run a program or read a file.
fn forbidden_field(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let mut fields = Vec::new();
    for user in kubeconfig
        .auth_infos
        .iter()
        .filter_map(|named| named.auth_info.as_ref())
    {
        fields.extend([
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]);
    }
    for cluster in kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref())
    {
        fields.push((
            "certificate-authority",
            cluster.certificate_authority.is_some(),
        ));
    }
    let (field, _) = fields.into_iter().find(|&(_, is_set)| is_set)?;
    Some(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(user: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n\
             clusters: [{{name: k, cluster: {{server: 'https://127.0.0.1:1'}}}}]\nusers: [{{name: u, user: {user}}}]"
        )
    }

    async fn with_user(user: &str) -> Result<Config> {
        load(parse(text(user).as_bytes(), false)?, None).await
    }

    #[tokio::test]
    async fn a_flag_allows_files_and_utf16_is_read() {
        let text = format!("\u{feff}{}", text("{tokenFile: /token}"));
        let parsed = parse(
            &text
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>(),
            true,
        );
        let config = load(parsed.unwrap(), None).await;
        assert_eq!(
            config.unwrap().auth_info.token_file.as_deref(),
            Some("/token")
        );
    }

    #[tokio::test]
    async fn only_inline_credentials_are_accepted() {
        assert!(
            with_user("{token: abc, client-key: '', tokenFile: ''}")
                .await
                .is_ok()
        );
        for (user, field) in [
            ("{exec: {command: sh}}", "exec"),
            ("{tokenFile: /token}", "tokenFile"),
            ("{client-key: /key}", "client-key"),
            ("{auth-provider: {name: gcp}}", "auth-provider"),
        ] {
            assert!(
                with_user(user).await.unwrap_err().message.contains(field),
                "{user}"
            );
        }
    }

    #[test]
    fn text_is_decoded_by_its_byte_order_mark_and_malformed_text_is_refused() {
        for bytes in [&b"a"[..], b"\xef\xbb\xbfa", b"\xff\xfea\0", b"\xfe\xff\0a"] {
            assert_eq!(decode(bytes).as_deref(), Some("a"), "{bytes:?}");
        }
        for bytes in [&b"a\xff"[..], b"\xff\xfe\0\xd8a\0"] {
            assert_eq!(decode(bytes), None, "{bytes:?}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_bytes_are_refused_or_read_and_any_text_reads_back(bytes: Vec<u8>, text: String) {
            for mark in [&[0xff, 0xfe][..], &[0xfe, 0xff], &[]] {
                decode(&[mark, &bytes].concat());
            }
            let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
            assert_eq!(decode(&wide), Some(text.into()));
        }
    }
}
