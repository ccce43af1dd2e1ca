//! Webster's method: each replica goes to the recipient with the largest weight / (2 x share + 1).
//! Raising the total never lowers a share.

use std::cmp::Ordering;

/// Finer than any weight, so that one step of the search adds at most one replica to a recipient.
const RESOLUTION: u128 = 1 << 32;

/// One of the parties among which a total is divided.
#[derive(Clone, Copy, Debug)]
pub struct Recipient {
    pub weight: u32,
    pub min: u32,
    pub max: u32,
    /// Among recipients that are otherwise equal, the lowest goes first.
    pub tie_break: u64,
}

impl Recipient {
    /// The share once every replica with (2 x share + 1) / weight <= `level` is given out.
    fn share_at(&self, level: u128) -> u32 {
        let share = (level * u128::from(self.weight) / RESOLUTION).div_ceil(2);
        u32::try_from(share)
            .unwrap_or(u32::MAX)
            .min(self.max)
            .max(self.min)
    }
}

/// The shares, in the order of `recipients`. They sum to `total` unless the bounds forbid that.
pub fn divide(total: u32, recipients: &[Recipient]) -> Vec<u32> {
    let mut shares = shares_at_highest_level(total, recipients);
    for _ in sum(&shares)..u64::from(total) {
        let Some(next) = next_in_line(recipients, &shares) else {
            break;
        };
        shares[next] += 1;
    }
    shares
}

/// The shares at the highest level at which they do not exceed `total`, found by bisection. To give
/// replicas out one at a time would take minutes for a total near the largest integer.
fn shares_at_highest_level(total: u32, recipients: &[Recipient]) -> Vec<u32> {
    let shares_at = |level| -> Vec<u32> {
        recipients
            .iter()
            .map(|recipient| recipient.share_at(level))
            .collect()
    };
    let mut fits = 0;
    let mut too_high = RESOLUTION << 34;
    while too_high - fits > 1 {
        let level = u128::midpoint(fits, too_high);
        if sum(&shares_at(level)) <= u64::from(total) {
            fits = level;
        } else {
            too_high = level;
        }
    }
    shares_at(fits)
}

/// The index of the recipient that gets the next replica, if any has room.
fn next_in_line(recipients: &[Recipient], shares: &[u32]) -> Option<usize> {
    let weight = |i: usize| u128::from(recipients[i].weight);
    let divisor = |i: usize| 2 * u128::from(shares[i]) + 1;
    let precedence = |&a: &usize, &b: &usize| -> Ordering {
        // The larger weight / divisor goes first. Cross-multiplied, the comparison is exact.
        let by_quotient = (weight(b) * divisor(a)).cmp(&(weight(a) * divisor(b)));
        by_quotient
            .then(shares[a].cmp(&shares[b]))
            .then(recipients[a].tie_break.cmp(&recipients[b].tie_break))
    };
    (0..recipients.len())
        .filter(|&i| recipients[i].weight > 0 && shares[i] < recipients[i].max)
        .min_by(precedence)
}

/// Like [`divide`], but starts from `previous` and moves as few replicas as possible: growth lowers
/// no share, and shrinking raises none. Shrinking first takes the replicas that are not
/// `available`.
pub fn redivide(
    total: u32,
    recipients: &[Recipient],
    previous: &[u32],
    available: &[u32],
) -> Vec<u32> {
    let least: Vec<u32> = recipients.iter().map(|recipient| recipient.min).collect();
    let most: Vec<u32> = recipients.iter().map(|recipient| recipient.max).collect();
    let start = clamp_each(previous, &least, &most);
    let working = clamp_each(available, &least, &start);
    if sum(&start) <= u64::from(total) {
        divide_between(total, recipients, &start, &most)
    } else if sum(&working) <= u64::from(total) {
        divide_between(total, recipients, &working, &start)
    } else {
        divide_between(total, recipients, &least, &working)
    }
}

/// [`divide`], with other bounds.
fn divide_between(
    total: u32,
    recipients: &[Recipient],
    floors: &[u32],
    ceilings: &[u32],
) -> Vec<u32> {
    let bounded = |i: usize| Recipient {
        min: floors[i],
        max: ceilings[i],
        ..recipients[i]
    };
    divide(
        total,
        &(0..recipients.len()).map(bounded).collect::<Vec<_>>(),
    )
}

/// Brings each share within its bounds. A floor wins over a ceiling.
fn clamp_each(shares: &[u32], floors: &[u32], ceilings: &[u32]) -> Vec<u32> {
    (0..shares.len())
        .map(|i| shares[i].min(ceilings[i]).max(floors[i]))
        .collect()
}

/// The sum of `shares`, which cannot overflow.
pub fn sum(shares: &[u32]) -> u64 {
    shares.iter().copied().map(u64::from).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_weight(total: u32, weights: &[u32]) -> Vec<u32> {
        let recipients = weights
            .iter()
            .zip(0..)
            .map(|(&weight, tie_break)| Recipient {
                weight,
                min: 0,
                max: u32::MAX,
                tie_break,
            });
        divide(total, &recipients.collect::<Vec<_>>())
    }

    #[test]
    fn known_divisions() {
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
                    .map(|cluster| number(&row[field][cluster["name"].as_str().unwrap()]))
                    .collect()
            };
            let recipients = clusters
                .iter()
                .zip(0..)
                .map(|(cluster, tie_break)| Recipient {
                    weight: number(&cluster["weight"]),
                    min: 0,
                    max: u32::MAX,
                    tie_break,
                });
            let shares = redivide(
                number(&row["replicas"]),
                &recipients.collect::<Vec<_>>(),
                &of("previous"),
                &of("previous"),
            );
            assert_eq!(shares, of("expected"), "{}", row["id"]);
        }
    }

    fn recipients() -> impl Strategy<Value = Vec<Recipient>> {
        let recipient = (
            prop_oneof![1..5u32, 1..u32::MAX],
            0..4u32,
            0..40u32,
            any::<u64>(),
        );
        let recipient = recipient.prop_map(|(weight, min, room, tie_break)| Recipient {
            weight,
            min,
            max: min + room,
            tie_break,
        });
        prop::collection::vec(recipient, 1..6)
    }

    proptest! {
        #[test]
        fn from_any_placement_shares_move_one_way_and_working_replicas_go_last(
            total in 0..100u32,
            recipients in recipients(),
            seeds in prop::collection::vec((0..40u32, 0..40u32), 6),
        ) {
            let previous: Vec<u32> = recipients.iter().zip(&seeds).map(|(recipient, seed)| seed.0.clamp(recipient.min, recipient.max)).collect();
            let available: Vec<u32> = previous.iter().zip(&seeds).map(|(&share, seed)| share.min(seed.1)).collect();
            let shares = redivide(total, &recipients, &previous, &available);
            let least = recipients.iter().map(|recipient| recipient.min).sum();
            let most = recipients.iter().map(|recipient| recipient.max).sum();
            prop_assert_eq!(shares.iter().sum::<u32>(), total.clamp(least, most));
            let grows = u64::from(total) >= sum(&previous);
            let keeps_a_broken_one = (0..recipients.len()).any(|i| shares[i] > available[i].max(recipients[i].min));
            for (i, recipient) in recipients.iter().enumerate() {
                prop_assert!((recipient.min..=recipient.max).contains(&shares[i]));
                let moves_one_way = if grows { shares[i] >= previous[i] } else { shares[i] <= previous[i] };
                prop_assert!(moves_one_way);
                prop_assert!(shares[i] >= available[i] || !keeps_a_broken_one);
            }
        }

        #[test]
        fn shares_keep_their_bounds_sum_to_the_total_and_only_grow(total in 0..100u32, recipients in recipients()) {
            let shares = divide(total, &recipients);
            let grown = divide(total + 1, &recipients);
            let least = recipients.iter().map(|recipient| recipient.min).sum();
            let most = recipients.iter().map(|recipient| recipient.max).sum();
            prop_assert_eq!(shares.iter().sum::<u32>(), total.clamp(least, most));
            for ((recipient, share), grown) in recipients.iter().zip(shares).zip(grown) {
                prop_assert!((recipient.min..=recipient.max).contains(&share) && share <= grown);
            }
        }
    }
}
