//! `sessionAffinity: ClientIP`, with no state shared between resolvers.

use std::{
    collections::HashMap,
    mem::take,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use tokio::time::Instant;
use xxhash_rust::xxh64::xxh64;

/// A client is remembered until at least this many others have called since it did.
const GENERATION: usize = 5_000;
/// A silent client is forgotten after the longest `timeoutSeconds` that Kubernetes allows.
const TIMEOUT: Duration = Duration::from_hours(24);

/// The pod that each client of a service went to last, and when. A client meets the same pod on all
/// ports.
#[derive(Default)]
pub struct Affinity {
    recent: HashMap<IpAddr, (IpAddr, Instant)>,
    older: HashMap<IpAddr, (IpAddr, Instant)>,
}

impl Affinity {
    /// Picks the pod for `client`: its last one while that is among `pods`, and otherwise the one
    /// with the highest weight.
    pub fn choose(
        &mut self,
        client: IpAddr,
        pods: impl Iterator<Item = SocketAddr>,
    ) -> Option<SocketAddr> {
        let last = self.recent.get(&client).or(self.older.get(&client));
        let last = last
            .filter(|(_, at)| at.elapsed() < TIMEOUT)
            .map(|&(pod, _)| pod);
        let pod =
            pods.max_by_key(|pod| (Some(pod.ip()) == last, weight(client, pod.ip()), *pod))?;
        self.recent.insert(client, (pod.ip(), Instant::now()));
        if self.recent.len() >= GENERATION {
            self.older = take(&mut self.recent);
        }
        Some(pod)
    }
}

/// Rendezvous hashing. All resolvers, of any version, must agree on it.
fn weight(client: IpAddr, pod: IpAddr) -> u64 {
    xxh64([octets(client), octets(pod)].as_flattened(), 0)
}

fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 256 neighbouring clients go to each of three pods, when those in `ready` are on
    /// offer.
    fn spread(affinity: &mut Affinity, ready: &[u8]) -> [usize; 3] {
        let mut clients = [0; 3];
        for client in 0..=255 {
            let pods = ready
                .iter()
                .map(|&pod| SocketAddr::from(([10, 0, 1, pod], pod.into())));
            clients[usize::from(
                affinity
                    .choose([10, 0, 0, client].into(), pods)
                    .unwrap()
                    .port(),
            )] += 1;
        }
        clients
    }

    #[test]
    fn neighbouring_clients_spread_over_the_pods() {
        let clients = spread(&mut Affinity::default(), &[0, 1, 2]);
        assert!(clients.iter().all(|&count| count > 60), "{clients:?}");
    }

    #[test]
    fn a_client_moves_only_when_its_pod_goes() {
        let mut affinity = Affinity::default();
        assert_eq!(spread(&mut affinity, &[0]), [256, 0, 0]);
        assert_eq!(spread(&mut affinity, &[0, 1, 2]), [256, 0, 0]);
        assert_eq!(spread(&mut affinity, &[1]), [0, 256, 0]);
        assert_eq!(spread(&mut affinity, &[0, 1, 2]), [0, 256, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_was_silent_for_a_day_is_a_new_one() {
        let mut affinity = Affinity::default();
        spread(&mut affinity, &[0]);
        tokio::time::advance(TIMEOUT).await;
        assert_eq!(
            spread(&mut affinity, &[0, 1, 2]),
            spread(&mut Affinity::default(), &[0, 1, 2])
        );
    }

    #[test]
    fn strangers_take_bounded_memory_and_displace_no_client_that_keeps_calling() {
        let mut affinity = Affinity::default();
        spread(&mut affinity, &[0]);
        for stranger in 0..30_000_u32 {
            affinity.choose(
                stranger.to_be_bytes().into(),
                [([10, 0, 1, 1], 1).into()].into_iter(),
            );
            if stranger % 4_000 == 0 {
                assert_eq!(spread(&mut affinity, &[0, 1, 2]), [256, 0, 0]);
            }
        }
        assert!(affinity.recent.len() + affinity.older.len() < 2 * GENERATION);
    }
}
