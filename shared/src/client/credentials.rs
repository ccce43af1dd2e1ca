//! Keeps a client's credentials current.
//!
//! kube takes a client certificate once, from its file or its exec plugin, and asks a plugin again only for a token
//! that says when it expires. So the client is made anew, in the background, whenever its credentials may be old.

use std::{sync::Arc, time::Duration};

use http::HeaderValue;
use jiff::Timestamp;
use kube::{Client, Config};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{
    meta::elapsed,
    outcome::{Error, Result},
};

/// How often files are read again, as in client-go.
const FILE_PERIOD: Duration = Duration::from_mins(1);
/// The least time between two renewals.
const PAUSE: Duration = Duration::from_secs(2);

/// A client that outlives its credentials.
pub(crate) struct RenewingClient {
    config: Config,
    state: Mutex<State>,
}

struct State {
    client: Client,
    /// When the last renewal ended. `None` while one is under way.
    renewed: Option<Instant>,
    /// How long after that the next is due, if ever.
    lasts: Option<Duration>,
}

impl RenewingClient {
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let state = Mutex::new(State::connect(config.clone())?);
        Ok(Arc::new(Self { config, state }))
    }

    /// The client for one call. It never waits for a renewal: a slow plugin must not cost us the Lease.
    pub fn current(self: &Arc<Self>) -> Client {
        let mut state = self.state.lock();
        if state
            .renewed
            .zip(state.lasts)
            .is_some_and(|(renewed, lasts)| renewed.elapsed() >= lasts)
        {
            state.renewed = None;
            let this = self.clone();
            tokio::task::spawn_blocking(move || this.renew());
        }
        state.client.clone()
    }

    /// The server has refused the credentials, so they are due whatever their age.
    pub fn expire(&self) {
        if self.config.auth_info.exec.is_some() || reads_files(&self.config) {
            self.state.lock().lasts = Some(PAUSE);
        }
    }

    fn renew(&self) {
        let renewed = State::connect(self.config.clone());
        let mut state = self.state.lock();
        match renewed {
            Ok(renewed) => *state = renewed,
            Err(error) => {
                tracing::warn!(
                    "cannot renew the credentials, so the old ones stay in use: {error}"
                );
                state.renewed = Some(Instant::now());
                state.lasts = Some(PAUSE);
            }
        }
    }
}

impl State {
    /// Reads the files and runs the plugin that `config` names.
    fn connect(mut config: Config) -> Result<Self> {
        let invalid = |why: String| Error::wait("InvalidKubeconfig", why);
        let file_period = reads_files(&config).then_some(FILE_PERIOD);
        let user = &mut config.auth_info;
        // kube would send the line break that ends the file.
        if let Some(path) = user.token_file.take() {
            match std::fs::read_to_string(&path) {
                Ok(token) => user.token = Some(token.trim().into()),
                Err(_) if user.token.is_some() => {}
                Err(error) => return Err(invalid(format!("cannot read the tokenFile: {error}"))),
            }
        }
        if user
            .token
            .as_ref()
            .is_some_and(|token| HeaderValue::from_str(token.expose_secret()).is_err())
        {
            return Err(invalid(
                "the token has a character that HTTP does not allow".into(),
            ));
        }
        let client = Client::try_from(config)?;
        let half_life = client
            .valid_until()
            .map(|expiry| (elapsed(Timestamp::now(), expiry) / 2).max(PAUSE));
        Ok(Self {
            client,
            renewed: Some(Instant::now()),
            lasts: file_period.into_iter().chain(half_life).min(),
        })
    }
}

fn reads_files(config: &Config) -> bool {
    let user = &config.auth_info;
    user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some()
}
