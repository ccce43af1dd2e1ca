//! The flags that `run` and `release` share.

use quintet::{app::Flags, parse::parse_bool};

use crate::{api::Timing, member};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also split Deployments that are labelled quintet.dev/split=true. The hub must run no
    /// Deployment controller
    #[arg(long, env = "QUINTET_SPLIT_ROOTS", value_parser = parse_bool)]
    pub split_roots: bool,
    #[command(flatten)]
    pub members: member::Options,
    #[command(flatten)]
    pub timing: Timing,
    #[command(flatten)]
    pub common: Flags,
}
