//! The tokens of ServiceAccounts.

use std::time::Duration;

use kube::api::PostParams;
use serde::Deserialize;
use serde_json::json;

use super::cluster::{Cluster, collection, failed};
use crate::{
    meta::{Key, kinds},
    outcome::Result,
};

impl Cluster {
    /// Has the server issue a token for `account`. It may grant a shorter `lifetime`.
    pub async fn request_token(&self, account: &Key, lifetime: Duration) -> Result<String> {
        #[derive(Deserialize)]
        struct Issued {
            status: Status,
        }
        #[derive(Deserialize)]
        struct Status {
            token: String,
        }
        let body = json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
        let request = collection(kinds::SERVICE_ACCOUNT, &account.namespace).create_subresource(
            "token",
            &account.name,
            &PostParams::default(),
            body.to_string().into(),
        );
        let issued: Issued = self.write(request).await.map_err(failed(
            "get a token for",
            kinds::SERVICE_ACCOUNT,
            account,
        ))?;
        Ok(issued.status.token)
    }

    /// Makes every later call of this connection with `token`. Running watches are not disturbed.
    pub fn replace_token(&self, token: &str) -> Result<()> {
        self.credentials.replace_token(token)
    }
}
