//! How many replicas one reading calls for. The arithmetic is the HorizontalPodAutoscaler's, except
//! that a missing metric rules out any scale-down, where an HPA would only make it smaller.

use jiff::Timestamp;

use crate::{
    api::autoscaling::Resource,
    model::{
        autoscaler::{Autoscaler, Goal, Metric},
        usage::{MemberUsage, Reading},
    },
};

/// The result of [`recommend`].
pub struct Recommendation {
    pub replicas: u32,
    /// Each metric's usage and target, such as `cpu 64%/80%`.
    pub usage: Option<String>,
    /// Which metrics are missing, if any are.
    pub missing: Option<String>,
}

/// The replicas that the `reading` calls for, when there are `current` replicas.
pub fn recommend(
    autoscaler: &Autoscaler,
    current: u32,
    reading: &[MemberUsage],
    now: Timestamp,
) -> Recommendation {
    let mut replicas = 0;
    let mut usages = Vec::new();
    let mut missing = None;
    for metric in &autoscaler.metrics {
        let sums = Sums::of(metric, reading, now);
        if let Some(usage) = sums.usage(metric, Pods::default()) {
            replicas = replicas.max(sums.replicas(autoscaler, metric, current, usage));
            usages.push(describe(metric, usage));
        } else if missing.is_none() && sums.problem.is_none() {
            missing = Some(format!("no ready pod has {} metrics yet", metric.resource));
        }
        missing = missing.or(sums.problem);
    }
    Recommendation {
        replicas: if missing.is_some() {
            replicas.max(current)
        } else {
            replicas
        },
        usage: Some(usages.join(", ")).filter(|text| !text.is_empty()),
        missing,
    }
}

/// A number of pods, and the sum of their requests.
#[derive(Clone, Copy, Default)]
struct Pods {
    count: f64,
    requests: f64,
}

impl Pods {
    fn add(&mut self, request: f64) {
        self.count += 1.0;
        self.requests += request;
    }
}

/// One metric, summed over the pods of all members.
#[derive(Default)]
struct Sums {
    /// What the `measured` pods use.
    used: f64,
    measured: Pods,
    /// The pods that are unready, or have no metrics.
    unmeasured: Pods,
    /// The first reason for which a pod or a member has no metrics.
    problem: Option<String>,
}

impl Sums {
    fn of(metric: &Metric, reading: &[MemberUsage], now: Timestamp) -> Self {
        let Metric {
            resource,
            container,
            goal,
        } = metric;
        let container = container.as_deref();
        let mut sums = Self::default();
        let mut unseen = 0.0;
        for MemberUsage {
            member,
            replicas,
            pods,
        } in reading
        {
            let pods = match pods {
                Ok(pods) => pods,
                Err(error) => {
                    unseen += f64::from(*replicas);
                    sums.problem.get_or_insert(format!("{member}: {error}"));
                    continue;
                }
            };
            for pod in pods {
                let request = match (pod.request(*resource, container), goal) {
                    (Some(request), _) => request,
                    (None, Goal::Thousandths(_)) => 0.0,
                    (None, Goal::PercentOfRequest(_)) => {
                        let problem = format!("{member}: a container requests no {resource}");
                        return Self {
                            problem: Some(problem),
                            ..Self::default()
                        };
                    }
                };
                match pod.reading(*resource, container, now) {
                    Reading::Used(used) => {
                        sums.used += used;
                        sums.measured.add(request);
                    }
                    Reading::Unready => sums.unmeasured.add(request),
                    Reading::Missing => {
                        sums.unmeasured.add(request);
                        sums.problem
                            .get_or_insert(format!("{member}: a pod has no {resource} metrics"));
                    }
                }
            }
        }
        // The pods of a member that gives no reading are taken to request what the others do.
        sums.unmeasured.count += unseen;
        sums.unmeasured.requests += unseen * sums.measured.requests / sums.measured.count.max(1.0);
        sums
    }

    /// The usage in the unit of the goal, rounded down, if the `idle` pods are counted as using
    /// nothing. `None` if no pod is measured.
    fn usage(&self, metric: &Metric, idle: Pods) -> Option<f64> {
        let usage = match metric.goal {
            Goal::PercentOfRequest(_) => {
                self.used * 100.0 / (self.measured.requests + idle.requests)
            }
            Goal::Thousandths(_) => self.used / (self.measured.count + idle.count),
        };
        usage.is_finite().then(|| usage.floor())
    }

    fn replicas(&self, autoscaler: &Autoscaler, metric: &Metric, current: u32, usage: f64) -> u32 {
        let (Goal::PercentOfRequest(goal) | Goal::Thousandths(goal)) = metric.goal;
        let tolerated = 1.0 - autoscaler.down.tolerance..=1.0 + autoscaler.up.tolerance;
        let ratio = usage / goal;
        if ratio <= 1.0 || self.unmeasured.count == 0.0 {
            if tolerated.contains(&ratio) {
                return current;
            }
            return rounded_up(ratio * self.measured.count);
        }
        // Pods that are starting will take load off the others, so they count as idle.
        let ratio = self.usage(metric, self.unmeasured).unwrap_or(0.0) / goal;
        if ratio <= *tolerated.end() {
            return current;
        }
        rounded_up(ratio * (self.measured.count + self.unmeasured.count)).max(current)
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the cast saturates"
)]
fn rounded_up(replicas: f64) -> u32 {
    replicas.ceil() as u32
}

fn describe(metric: &Metric, usage: f64) -> String {
    const MEBIBYTE: f64 = 1024.0 * 1024.0 * 1000.0;
    match (metric.goal, metric.resource) {
        (Goal::PercentOfRequest(goal), resource) => format!("{resource} {usage}%/{goal}%"),
        (Goal::Thousandths(goal), Resource::Cpu) => format!("cpu {usage}m/{goal:.0}m"),
        (Goal::Thousandths(goal), Resource::Memory) => {
            format!("memory {:.0}Mi/{:.0}Mi", usage / MEBIBYTE, goal / MEBIBYTE)
        }
    }
}
