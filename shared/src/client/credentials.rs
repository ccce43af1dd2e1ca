//! Keeps a client's credentials current.
//!
//! kube reads a client certificate only once, from its file or its exec plugin. It asks a plugin
//! again only for a token that says when it expires. So this module makes the client anew, in the
//! background, whenever its credentials may be old.

use std::{sync::Arc, time::Duration};

use http::HeaderValue;
use jiff::Timestamp;
use kube::{Client, Config, config::AuthInfo};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{
    meta::elapsed,
    outcome::{CommonReason, Error, Result},
};

/// How often files are read again, as in client-go.
const FILE_PERIOD: Duration = Duration::from_mins(1);
/// The least time between two renewals.
const MIN_PERIOD: Duration = Duration::from_secs(2);

/// A client that outlives its credentials.
pub(super) struct RenewingClient {
    config: Mutex<Config>,
    state: Mutex<State>,
}

struct State {
    client: Client,
    /// When the last renewal ended. `None` while a renewal is under way.
    renewed: Option<Instant>,
    /// How long after `renewed` the next renewal is due. `None` if it never is.
    period: Option<Duration>,
}

impl RenewingClient {
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let state = Mutex::new(State::connect(config.clone())?);
        let config = Mutex::new(config);
        Ok(Arc::new(Self { config, state }))
    }

    /// The client for one call. It starts a renewal that is due but never waits for it, so that a
    /// slow plugin cannot cost the controller its Lease.
    pub fn current(self: &Arc<Self>) -> Client {
        let mut state = self.state.lock();
        if state.is_due() {
            state.renewed = None;
            let this = self.clone();
            tokio::task::spawn_blocking(move || this.renew());
        }
        state.client.clone()
    }

    /// Makes a renewal due, because the server has refused the credentials.
    pub fn expire(&self) {
        let user = self.config.lock().auth_info.clone();
        if user.exec.is_some() || reads_files(&user) {
            self.state.lock().period = Some(MIN_PERIOD);
        }
    }

    /// Uses `token` from the next call on.
    pub fn replace_token(&self, token: &str) -> Result<()> {
        let mut config = self.config.lock();
        config.auth_info.token = Some(token.into());
        *self.state.lock() = State::connect(config.clone())?;
        Ok(())
    }

    fn renew(&self) {
        let config = self.config.lock().clone();
        let renewed = State::connect(config);
        let mut state = self.state.lock();
        match renewed {
            Ok(renewed) => *state = renewed,
            Err(error) => {
                tracing::warn!(
                    "cannot renew the credentials, so the old ones stay in use: {error}"
                );
                state.renewed = Some(Instant::now());
                state.period = Some(MIN_PERIOD);
            }
        }
    }
}

impl State {
    /// Reads the files and runs the plugin that `config` names.
    fn connect(mut config: Config) -> Result<Self> {
        let mut periods = Vec::new();
        if reads_files(&config.auth_info) {
            periods.push(FILE_PERIOD);
        }
        load_token(&mut config.auth_info)
            .map_err(|why| Error::wait(CommonReason::InvalidKubeconfig, why))?;
        let client = Client::try_from(config)?;
        if let Some(expiry) = *client.valid_until() {
            let half_life = elapsed(Timestamp::now(), expiry) / 2;
            periods.push(half_life.max(MIN_PERIOD));
        }
        Ok(Self {
            client,
            renewed: Some(Instant::now()),
            period: periods.into_iter().min(),
        })
    }

    fn is_due(&self) -> bool {
        match (self.renewed, self.period) {
            (Some(renewed), Some(period)) => renewed.elapsed() >= period,
            _ => false,
        }
    }
}

/// Replaces `tokenFile` with its contents. kube would send the line break that ends the file.
fn load_token(user: &mut AuthInfo) -> Result<(), String> {
    if let Some(path) = user.token_file.take() {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(format!("cannot read the tokenFile: {error}")),
        }
    }
    if let Some(token) = &user.token
        && HeaderValue::from_str(token.expose_secret()).is_err()
    {
        return Err("the token has a character that HTTP does not allow".into());
    }
    Ok(())
}

fn reads_files(user: &AuthInfo) -> bool {
    user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some()
}
