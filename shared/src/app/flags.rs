//! The flags that every controller takes.

use std::{ffi::OsString, net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::{ArgAction, Args};
use kube::{Config, config::Kubeconfig};

use super::leader::Timing;
use crate::{
    cache::Scope,
    client::{CALL_TIMEOUT, Cluster, kubeconfig},
    parse::{parse_bool, parse_duration, parse_name},
    telemetry::LogFormat,
};

/// Which cluster to talk to.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct ClusterFlags {
    /// Path of a kubeconfig [default: the pod's own account, else as kubectl]
    #[arg(long, env = "QUINTET_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<OsString>,
    /// The kubeconfig's context to use
    #[arg(long, env = "QUINTET_CONTEXT")]
    context: Option<String>,
}

/// Which namespaces to look in.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct ScopeFlags {
    /// The namespaces to manage, separated by commas [default: *]
    #[arg(long, env = "QUINTET_WATCH_NAMESPACES", value_parser = Scope::parse, value_name = "NAMESPACES")]
    watch_namespaces: Vec<Scope>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Common options")]
pub struct Flags {
    #[command(flatten)]
    pub(super) cluster: ClusterFlags,
    /// The controller's own namespace, for its Lease and Secrets [default: the pod's, else the context's]
    #[arg(long, env = "QUINTET_NAMESPACE", value_parser = parse_name)]
    pub(super) namespace: Option<String>,
    #[command(flatten)]
    pub(super) watched: ScopeFlags,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(
        long,
        env = "QUINTET_ADMIN_ADDRESS",
        default_value = "[::]:8080",
        value_name = "ADDRESS"
    )]
    pub admin_address: SocketAddr,
    /// How many objects to work on at once
    #[arg(long, env = "QUINTET_WORKERS", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) workers: u16,
    /// The format of the log; RUST_LOG sets its level
    #[arg(
        long,
        env = "QUINTET_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(super) log_format: LogFormat,
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long, env = "QUINTET_LEADER_ELECT", default_value_t = true, action = ArgAction::Set, value_parser = parse_bool)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub(super) leader_elect: bool,
    /// Names this installation and its Lease [default: the controller's name]
    #[arg(long, env = "QUINTET_INSTANCE", value_name = "NAME", value_parser = parse_name)]
    instance: Option<String>,
    /// Release what the controller's Deployment stops managing, when it is changed or deleted. The chart sets it
    #[arg(long, env = "QUINTET_RELEASE_IN_PLACE", value_parser = parse_bool)]
    pub(super) release_in_place: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, env = "QUINTET_LEASE_DURATION", default_value = "15s", value_parser = parse_duration, value_name = "TIME")]
    lease_duration: Duration,
    /// How long a leader goes on without renewing
    #[arg(long, env = "QUINTET_LEASE_RENEW_DEADLINE", default_value = "10s", value_parser = parse_duration, value_name = "TIME")]
    lease_renew_deadline: Duration,
    /// The pause between renewals of the Lease. A standby looks twice as often
    #[arg(long, env = "QUINTET_LEASE_RETRY_PERIOD", default_value = "2s", value_parser = parse_duration, value_name = "TIME")]
    lease_retry_period: Duration,
}

impl Flags {
    /// The name of the installation, for the controller called `name`.
    pub(super) fn instance<'a>(&'a self, name: &'a str) -> &'a str {
        self.instance.as_deref().unwrap_or(name)
    }

    /// The Lease's durations. Fails if two replicas could lead at once.
    pub(super) fn lease_timing(&self) -> anyhow::Result<Timing> {
        let lease = self.lease_duration;
        let renew_deadline = self.lease_renew_deadline;
        let retry = self.lease_retry_period;
        ensure!(
            lease > renew_deadline && renew_deadline >= retry * 2,
            "--lease-duration must exceed --lease-renew-deadline, which must be at least twice --lease-retry-period"
        );
        Ok(Timing {
            lease,
            renew_deadline,
            retry,
        })
    }
}

impl ScopeFlags {
    /// The namespaces of all `--watch-namespaces` flags together.
    pub fn scope(&self) -> Scope {
        Scope::union(&self.watch_namespaces)
    }
}

impl ClusterFlags {
    /// Connects a command that ends by itself, and so does not wait for the API server.
    pub async fn connect(&self, name: &'static str) -> anyhow::Result<Cluster> {
        let config = self.client_config().await?;
        let cluster =
            Cluster::connect(config, name, CALL_TIMEOUT).context("cannot use the kubeconfig")?;
        cluster.check_reachable().await?;
        Ok(cluster)
    }

    /// The flags of a second cluster: another `context`, in another `kubeconfig` or else in this one.
    pub fn beside(&self, kubeconfig: Option<OsString>, context: Option<String>) -> Self {
        Self {
            kubeconfig: kubeconfig.or_else(|| self.kubeconfig.clone()),
            context,
        }
    }

    /// The address, the credentials and the default namespace that the flags lead to.
    pub async fn client_config(&self) -> anyhow::Result<Config> {
        let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
        let context = self.context.clone().filter(|name| !name.is_empty());
        let found = match self.kubeconfig.as_ref().filter(|path| !path.is_empty()) {
            Some(path) => Kubeconfig::read_from(path),
            None if context.is_none()
                && !is_set("KUBECONFIG")
                && is_set("KUBERNETES_SERVICE_HOST") =>
            {
                return Config::incluster().context("cannot use the pod's service account");
            }
            // As kubectl does, this skips the files that are missing.
            None if is_set("KUBECONFIG") => {
                std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default())
                    .filter(|path| path.exists())
                    .try_fold(Kubeconfig::default(), |merged, path| {
                        merged.merge(Kubeconfig::read_from(path)?)
                    })
            }
            None => Kubeconfig::read(),
        };
        let unusable = |why| anyhow::anyhow!("cannot use the kubeconfig: {why}");
        let found = found.map_err(|error| unusable(kubeconfig::explain(&error)))?;
        kubeconfig::config(kubeconfig::tidy(found), context)
            .await
            .map_err(unusable)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: Flags,
    }

    #[test]
    fn a_name_that_no_object_can_have_is_refused() {
        for flag in [
            "--namespace=",
            "--instance=My_Inst",
            "--watch-namespaces=a_b",
            "--watch-namespaces=a,apps/x",
        ] {
            assert!(Cli::try_parse_from(["test", flag]).is_err(), "{flag}");
        }
    }

    fn parse(args: &str) -> Flags {
        Cli::parse_from(["test"].into_iter().chain(args.split_whitespace())).flags
    }

    #[test]
    fn an_empty_namespace_list_means_all() {
        assert_eq!(parse("--watch-namespaces=").watched.scope(), Scope::All);
        assert_eq!(parse("--watch-namespaces=*").watched.scope(), Scope::All);
        assert_eq!(
            parse("--watch-namespaces=a,b,").watched.scope(),
            Scope::Namespaces(vec!["a".into(), "b".into()])
        );
        assert_eq!(
            parse("--watch-namespaces=a;b").watched.scope(),
            parse("--watch-namespaces=a,b").watched.scope()
        );
    }

    #[test]
    fn a_leader_must_give_up_before_a_standby_takes_over() {
        assert!(parse("").lease_timing().is_ok());
        assert!(parse("--lease-duration=10s").lease_timing().is_err());
        assert!(parse("--lease-retry-period=9s").lease_timing().is_err());
    }

    proptest::proptest! {
        #[test]
        fn a_key_that_is_read_is_one_step_of_a_path(text in "[a-]{0,3}/?[a./%?é-]{0,4}") {
            assert!(crate::app::parse_key(&text).ok().is_none_or(|key| !key.name.contains(['/', '%', '?']) && key.to_string() == text));
        }
    }
}
