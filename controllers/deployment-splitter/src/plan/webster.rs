//! Webster's method: each replica goes to the claim with the largest weight / (2 x held + 1).
//! Raising the total never lowers a share.

use std::cmp::Reverse;

/// Finer than any weight, so that one step of the search adds at most one replica to a claim.
const RESOLUTION: u128 = 1 << 32;

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub weight: u32,
    pub min: u32,
    pub max: u32,
    /// Among claims that are otherwise equal, the lowest goes first.
    pub tie_break: u64,
}

impl Claim {
    /// How many replicas it has once all with (2 x held + 1) / weight <= `level` are given out.
    fn share_at(&self, level: u128) -> u32 {
        let share = (level * u128::from(self.weight) / RESOLUTION).div_ceil(2);
        u32::try_from(share)
            .unwrap_or(u32::MAX)
            .min(self.max)
            .max(self.min)
    }
}

/// The shares, in the order of `claims`. They sum to `total` unless the bounds forbid it.
pub fn divide(total: u32, claims: &[Claim]) -> Vec<u32> {
    let shares_at = |level| {
        claims
            .iter()
            .map(|claim| claim.share_at(level))
            .collect::<Vec<_>>()
    };

    // Giving them out one at a time would take minutes for a total near the largest integer.
    let mut fits = 0;
    let mut too_high = RESOLUTION << 34;
    while too_high - fits > 1 {
        let level = u128::midpoint(fits, too_high);
        *(if sum(&shares_at(level)) <= total.into() {
            &mut fits
        } else {
            &mut too_high
        }) = level;
    }

    let mut shares = shares_at(fits);
    for _ in sum(&shares)..total.into() {
        let open = (0..claims.len()).filter(|&i| claims[i].weight > 0 && shares[i] < claims[i].max);
        let rank = |i: usize, against: usize| {
            let quotient = u128::from(claims[i].weight) * (2 * u128::from(shares[against]) + 1);
            (Reverse(quotient), shares[i], claims[i].tie_break)
        };
        let Some(next) = open.min_by(|&a, &b| rank(a, b).cmp(&rank(b, a))) else {
            break;
        };
        shares[next] += 1;
    }
    shares
}

/// Like [`divide`], but starting from `previous` and moving as few as it can: growth lowers no
/// share, and shrinking raises none. Shrinking first takes the replicas that are not `available`.
pub fn redivide(total: u32, claims: &[Claim], previous: &[u32], available: &[u32]) -> Vec<u32> {
    let between = |floors: &[u32], ceilings: &[u32]| {
        let bounded = claims
            .iter()
            .zip(floors)
            .zip(ceilings)
            .map(|((claim, &min), &max)| Claim { min, max, ..*claim });
        divide(total, &bounded.collect::<Vec<_>>())
    };
    let (least, most): (Vec<u32>, Vec<u32>) =
        claims.iter().map(|claim| (claim.min, claim.max)).unzip();
    let within = |shares: &[u32], ceilings: &[u32]| -> Vec<u32> {
        shares
            .iter()
            .zip(ceilings)
            .zip(&least)
            .map(|((&share, &max), &min)| share.min(max).max(min))
            .collect()
    };
    let start = within(previous, &most);
    let working = within(available, &start);
    if sum(&start) <= total.into() {
        between(&start, &most)
    } else if sum(&working) <= total.into() {
        between(&working, &start)
    } else {
        between(&least, &working)
    }
}

pub fn sum(shares: &[u32]) -> u64 {
    shares.iter().copied().map(u64::from).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_weight(total: u32, weights: &[u32]) -> Vec<u32> {
        let claims = weights.iter().zip(0..).map(|(&weight, tie_break)| Claim {
            weight,
            min: 0,
            max: u32::MAX,
            tie_break,
        });
        divide(total, &claims.collect::<Vec<_>>())
    }

    #[test]
    fn case_01_02_known_divisions() {
        assert_eq!(by_weight(11, &[1, 1, 1]), [4, 4, 3]);
        assert_eq!(by_weight(2, &[2, 1]), [1, 1]);
        assert_eq!(
            [5, 6, 7].map(|total| by_weight(total, &[170, 110, 60])),
            [[2, 2, 1], [3, 2, 1], [4, 2, 1]]
        );
        assert_eq!(by_weight(3, &[0, 0]), [0, 0]);
        assert_eq!(
            by_weight(u32::MAX, &[1, 2]),
            [u32::MAX / 3, u32::MAX / 3 * 2]
        );
    }

    /// The rows name their clusters, and give a tie to the smaller name.
    #[test]
    #[ignore = "needs UPSTREAM_FIXTURES"]
    fn upstream_vectors() {
        let path = std::env::var("UPSTREAM_FIXTURES").unwrap()
            + "/deployment-splitter/division-vectors.json";
        let mut rows: Vec<serde_json::Value> =
            serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        rows.retain(|row| row["algorithm"].as_str().unwrap().starts_with("webster"));
        assert!(rows.len() > 20);
        let number =
            |value: &serde_json::Value| u32::try_from(value.as_u64().unwrap_or(0)).unwrap();
        for row in rows {
            let mut clusters = row["clusters"].as_array().unwrap().clone();
            clusters.sort_by_key(|cluster| cluster["name"].to_string());
            let of = |field: &str| -> Vec<u32> {
                clusters
                    .iter()
                    .map(|it| number(&row[field][it["name"].as_str().unwrap()]))
                    .collect()
            };
            let claims = clusters.iter().zip(0..).map(|(it, tie_break)| Claim {
                weight: number(&it["weight"]),
                min: 0,
                max: u32::MAX,
                tie_break,
            });
            let shares = redivide(
                number(&row["replicas"]),
                &claims.collect::<Vec<_>>(),
                &of("previous"),
                &of("previous"),
            );
            assert_eq!(shares, of("expected"), "{}", row["id"]);
        }
    }

    fn claims() -> impl Strategy<Value = Vec<Claim>> {
        let claim = (
            prop_oneof![1..5u32, 1..u32::MAX],
            0..4u32,
            0..40u32,
            any::<u64>(),
        );
        let claim = claim.prop_map(|(weight, min, room, tie_break)| Claim {
            weight,
            min,
            max: min + room,
            tie_break,
        });
        prop::collection::vec(claim, 1..6)
    }

    proptest! {
        #[test]
        fn from_any_placement_shares_move_one_way_and_working_replicas_go_last(
            total in 0..100u32,
            claims in claims(),
            seeds in prop::collection::vec((0..40u32, 0..40u32), 6),
        ) {
            let previous: Vec<u32> = claims.iter().zip(&seeds).map(|(claim, seed)| seed.0.clamp(claim.min, claim.max)).collect();
            let available: Vec<u32> = previous.iter().zip(&seeds).map(|(&share, seed)| share.min(seed.1)).collect();
            let shares = redivide(total, &claims, &previous, &available);
            let least = claims.iter().map(|c| c.min).sum();
            let most = claims.iter().map(|c| c.max).sum();
            prop_assert_eq!(shares.iter().sum::<u32>(), total.clamp(least, most));
            let grows = u64::from(total) >= sum(&previous);
            let keeps_a_broken_one = (0..claims.len()).any(|i| shares[i] > available[i].max(claims[i].min));
            for (i, claim) in claims.iter().enumerate() {
                prop_assert!((claim.min..=claim.max).contains(&shares[i]));
                let moves_one_way = if grows { shares[i] >= previous[i] } else { shares[i] <= previous[i] };
                prop_assert!(moves_one_way);
                prop_assert!(shares[i] >= available[i] || !keeps_a_broken_one);
            }
        }

        #[test]
        fn shares_keep_their_bounds_sum_to_the_total_and_only_grow(total in 0..100u32, claims in claims()) {
            let shares = divide(total, &claims);
            let grown = divide(total + 1, &claims);
            let least = claims.iter().map(|c| c.min).sum();
            let most = claims.iter().map(|c| c.max).sum();
            prop_assert_eq!(shares.iter().sum::<u32>(), total.clamp(least, most));
            for ((claim, share), grown) in claims.iter().zip(shares).zip(grown) {
                prop_assert!((claim.min..=claim.max).contains(&share) && share <= grown);
            }
        }
    }
}
