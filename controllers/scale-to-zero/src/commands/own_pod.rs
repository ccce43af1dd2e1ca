//! What the resolver's and the observer's commands have in common.

use quintet::{app::App, meta::Key};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::model::lease::Author;

// A doc comment here would become the subcommand's help text.
#[derive(clap::Args)]
pub struct OwnPod {
    /// The name of this pod, under which it reports
    #[arg(long, env = "QUINTET_POD_NAME")]
    pod_name: String,
    /// The UID of this pod, with which its report is deleted
    #[arg(long, env = "QUINTET_POD_UID")]
    pod_uid: String,
}

impl OwnPod {
    pub fn author(self, app: &App) -> Author {
        Author {
            pod: Key::new(&app.namespace, self.pod_name),
            uid: self.pod_uid,
            instance: app.instance.clone(),
        }
    }
}

/// The usual soft limit of 1,024 open files is too low for a resolver's connections, and for the two
/// sockets that an observer has in each pod of a large node.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}
