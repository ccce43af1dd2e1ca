//! The pass over a Service that has gone, or is no longer a caller.

use quintet::{
    meta::{Key, Owner, kinds},
    outcome::{Error, Result},
};

use super::Scoper;
use crate::{
    api::CALL_RECORD,
    mesh::workloads::{Mode, Namespace, Service},
    survey::Survey,
};

impl Scoper {
    pub(super) async fn leave(&self, survey: &Survey, key: &Key) -> Result<()> {
        let service = self.mesh.services.get(key)?;
        let absent = || Owner::named(kinds::SERVICE, key.clone());
        let owner = service
            .as_ref()
            .map_or_else(absent, |service| service.owner(key));
        let is_release = self.releasing.covers(&key.namespace);
        let owner = if is_release { owner.unpaused() } else { owner };
        let replaces_lazyxds = !is_release && survey.settings.first_call.is_some();
        let leftovers =
            Some(self.takeover.leftovers(key)?).filter(|it| replaces_lazyxds && it.exist());
        let record = self.archive.records.get(key)?;
        if record.is_some() || leftovers.is_some() {
            // No survey tells of the end of a pause, as this is no caller.
            if owner.paused {
                return Err(Error::wait("Paused", "the Service is paused"));
            }
            // What was learned cannot be rebuilt, so a cache's word is not enough to delete it.
            if !is_release && self.is_caller_now(key).await? {
                return Err(Error::requeue(
                    "StaleSurvey",
                    "the Service is a caller after all",
                ));
            }
        }
        let removal = async {
            self.sidecars.prune(&owner, &[]).await?;
            self.telemetries.prune(&owner, &[]).await?;
            if let Some(leftovers) = leftovers {
                self.takeover.remove(&owner, &leftovers).await?;
            }
            let Some(record) = record else { return Ok(()) };
            self.cluster.delete(CALL_RECORD, key, &record.uid).await
        };
        removal
            .await
            .inspect_err(|error| self.events.failure(&owner, error))
    }

    async fn is_caller_now(&self, key: &Key) -> Result<bool> {
        let Some(service) = self.cluster.get::<Service>(kinds::SERVICE, key).await? else {
            return Ok(false);
        };
        let namespace = self
            .cluster
            .get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace))
            .await?;
        Ok(service.mode_in(namespace.as_ref()) != Mode::Off)
    }
}
