//! `spec.autoscaling`, validated, with the defaults of a HorizontalPodAutoscaler filled in.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use quintet::{
    outcome::{Error, Result},
    parse::parse_quantity,
};

use super::rollout_status::count;
use crate::api::{
    autoscaling::{
        self as api, MetricType, PolicyType, Resource, ScalingPolicy, ScalingRules, SelectPolicy,
        TargetType,
    },
    split::{Mode, Spec},
};

/// The rules by which a split's total is scaled.
pub struct Autoscaler {
    pub min: u32,
    pub max: u32,
    pub metrics: Vec<Metric>,
    pub up: Rules,
    pub down: Rules,
}

/// What is measured, and what it should be.
pub struct Metric {
    pub resource: Resource,
    /// `None` is the whole pod.
    pub container: Option<String>,
    pub goal: Goal,
}

/// What each pod should use on average.
#[derive(Clone, Copy)]
pub enum Goal {
    PercentOfRequest(f64),
    Thousandths(f64),
}

/// How fast the total may change in one direction.
pub struct Rules {
    pub window: Duration,
    pub select: SelectPolicy,
    pub policies: Vec<ScalingPolicy>,
    pub tolerance: f64,
}

impl Autoscaler {
    /// The autoscaler of a split, if it has one.
    pub fn of(split: &Spec) -> Result<Option<Self>> {
        let Some(spec) = &split.autoscaling else {
            return Ok(None);
        };
        if split.member_autoscaling == Some(true) || split.mode == Some(Mode::Duplicated) {
            return Err(Error::invalid_spec(
                "spec.autoscaling scales one total, so it cannot go with memberAutoscaling or \
                 with the mode Duplicated",
            ));
        }
        let invalid = |why| Error::invalid_spec(format!("spec.autoscaling.{why}"));
        Self::new(spec).map(Some).map_err(invalid)
    }

    fn new(spec: &api::Autoscaling) -> Result<Self, String> {
        let min = spec.min_replicas.map_or(1, count);
        let max = count(spec.max_replicas);
        if min > max {
            return Err("minReplicas exceeds maxReplicas".into());
        }
        let mut metrics = Vec::new();
        for (index, metric) in spec.metrics.iter().flatten().enumerate() {
            metrics.push(Metric::new(metric).map_err(|why| format!("metrics[{index}]: {why}"))?);
        }
        if metrics.is_empty() {
            metrics.push(Metric {
                resource: Resource::Cpu,
                container: None,
                goal: Goal::PercentOfRequest(80.0),
            });
        }
        let behavior = spec.behavior.clone().unwrap_or_default();
        let doubling = policy(PolicyType::Percent, 100);
        let up = Rules::new(
            behavior.scale_up,
            0,
            &[doubling, policy(PolicyType::Pods, 4)],
        );
        let down = Rules::new(behavior.scale_down, 300, &[doubling]);
        Ok(Self {
            min,
            max,
            metrics,
            up: up.map_err(|why| format!("behavior.scaleUp.{why}"))?,
            down: down.map_err(|why| format!("behavior.scaleDown.{why}"))?,
        })
    }
}

fn policy(r#type: PolicyType, value: i32) -> ScalingPolicy {
    ScalingPolicy {
        r#type,
        value,
        period_seconds: 15,
    }
}

impl Metric {
    fn new(spec: &api::Metric) -> Result<Self, String> {
        let metric = match (spec.r#type, &spec.resource, &spec.container_resource) {
            (MetricType::Resource, Some(metric), None) if metric.container.is_none() => metric,
            (MetricType::ContainerResource, None, Some(metric)) if metric.container.is_some() => {
                metric
            }
            (MetricType::Resource, ..) => return Err("give resource, with no container".into()),
            (MetricType::ContainerResource, ..) => {
                return Err("give containerResource, with a container".into());
            }
        };
        let target = &metric.target;
        let goal = match (
            target.r#type,
            target.average_utilization,
            &target.average_value,
        ) {
            (TargetType::Utilization, Some(percent), None) => {
                Goal::PercentOfRequest(percent.into())
            }
            (TargetType::AverageValue, None, Some(Quantity(amount))) => {
                let amount = parse_quantity(amount).map_err(|why| format!("averageValue {why}"))?;
                Goal::Thousandths(amount * 1000.0)
            }
            (TargetType::Utilization, ..) => return Err("give averageUtilization alone".into()),
            (TargetType::AverageValue, ..) => return Err("give averageValue alone".into()),
        };
        let (Goal::PercentOfRequest(amount) | Goal::Thousandths(amount)) = goal;
        if amount <= 0.0 {
            return Err("the target must be above zero".into());
        }
        Ok(Self {
            resource: metric.name,
            container: metric.container.clone(),
            goal,
        })
    }
}

impl Rules {
    fn new(
        spec: Option<ScalingRules>,
        default_window: i32,
        default_policies: &[ScalingPolicy],
    ) -> Result<Self, String> {
        let spec = spec.unwrap_or_default();
        let tolerance = match spec.tolerance {
            Some(Quantity(text)) => {
                parse_quantity(&text).map_err(|why| format!("tolerance {why}"))?
            }
            None => 0.1,
        };
        let policies = spec.policies.filter(|policies| !policies.is_empty());
        let window = spec.stabilization_window_seconds.unwrap_or(default_window);
        Ok(Self {
            window: Duration::from_secs(count(window).into()),
            select: spec.select_policy.unwrap_or(SelectPolicy::Max),
            policies: policies.unwrap_or_else(|| default_policies.to_vec()),
            tolerance: tolerance.max(0.0),
        })
    }
}
