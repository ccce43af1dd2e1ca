//! Runs that are disturbed, held against a clean one. Each controller supplies a [`Scenario`].
//!
//! `CHAOS=pairs` tries a pair of faults for each two categories, and `CHAOS=all` every single fault too. `CHAOS=<text>`
//! tries the faults that have the text in their name, or the pair of just that name. Otherwise `CHAOS_SEED` picks a few.

mod admission;
mod bad_objects;
mod crds;
mod env;
mod fault;
mod faults;
mod hostile;
mod obstacles;
mod recorder;
mod rules;
mod run;
mod scenario;
mod scenarios;
mod secrets;
mod sequences;
mod shape;
mod takeover;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use self::{
    env::TestEnv,
    fault::Fault,
    faults::{Faults, PLUS},
    scenario::Scenario,
    scenarios::{
        CstorPool, CstorReplica, DeploymentSplitter, ScaleToZero, ScyllaMonitoring, VirtualService,
    },
};
use crate::{api::cstor_replica::BLKID, runner::Test};

/// How many single faults, and how many pairs, each controller meets in `make test-slow`.
const SINGLES: usize = 1;
const PAIRS: usize = 2;

pub fn tests() -> Vec<Test> {
    let sequences = Test::new(
        "chaos::deployment_splitter",
        "sequences_of_faults_break_no_invariant",
        sequences::sequences_of_faults_break_no_invariant,
    );
    let pool = Test::new(
        "chaos::cstor_replica",
        "faults_change_nothing_for_a_pool_and_its_transfers",
        faults_change_nothing::<CstorPool>,
    );
    let lists = [
        vec![sequences, pool.needs(BLKID)],
        tests_of::<DeploymentSplitter>(),
        tests_of::<ScaleToZero>(),
        tests_of::<VirtualService>(),
        tests_of::<ScyllaMonitoring>(),
        tests_of::<CstorReplica>(),
        hostile::tests(),
    ];
    lists.into_iter().flatten().map(Test::slow).collect()
}

fn tests_of<S: Scenario + 'static>() -> Vec<Test> {
    let module = &format!("chaos::{}", S::CHART);
    vec![
        Test::new(module, "faults_change_nothing", faults_change_nothing::<S>),
        Test::new(
            module,
            "bad_objects_cost_only_themselves",
            bad_objects::bad_objects_cost_only_themselves::<S>,
        ),
        Test::new(
            module,
            "obstacles_are_explained_and_outlasted",
            obstacles::obstacles_are_explained_and_outlasted::<S>,
        ),
        Test::new(
            module,
            "it_comes_to_rest_under_a_mutating_webhook",
            admission::it_comes_to_rest_under_a_mutating_webhook::<S>,
        ),
        Test::new(
            module,
            "secrets_never_show",
            secrets::secrets_never_show::<S>,
        ),
    ]
}

fn is_exhaustive() -> bool {
    std::env::var("CHAOS").is_ok_and(|selection| selection == "all")
}

fn seed() -> Result<u64> {
    std::env::var("CHAOS_SEED")
        .map_or(Ok(1), |seed| seed.parse())
        .context("CHAOS_SEED")
}

/// A random sequence for the seed, which differs for each controller.
fn rng<S: Scenario>() -> Result<Rng> {
    let seed = seed()?;
    Ok(Rng::with_seed(S::CHART.bytes().fold(seed, |seed, byte| {
        seed.wrapping_mul(31).wrapping_add(byte.into())
    })))
}

fn choose(faults: &[Fault], rng: &mut Rng) -> Vec<Faults> {
    let singles: Vec<Faults> = faults.iter().cloned().map(Faults::from).collect();
    let pairs = Faults::pairs(faults);
    match std::env::var("CHAOS").as_deref() {
        Ok("all") => [singles, one_of_each_category(pairs, rng)].concat(),
        Ok("pairs") => one_of_each_category(pairs, rng),
        Ok(texts) => {
            let is_named = |name: String| {
                texts.split('|').any(|text| {
                    if name.contains(PLUS) {
                        name == text
                    } else {
                        name.contains(text)
                    }
                })
            };
            singles
                .into_iter()
                .chain(pairs)
                .filter(|faults| is_named(faults.to_string()))
                .collect()
        }
        Err(_) => {
            let mut sample = |mut all: Vec<Faults>, count| {
                all.retain(|faults| !faults.each().any(Fault::is_slow));
                let categories = one_of_each_category(all, rng);
                rng.choose_multiple(categories, count)
            };
            [sample(singles, SINGLES), sample(pairs, PAIRS)].concat()
        }
    }
}

fn one_of_each_category(mut all: Vec<Faults>, rng: &mut Rng) -> Vec<Faults> {
    rng.shuffle(&mut all);
    let by_category: BTreeMap<_, _> = all
        .into_iter()
        .map(|faults| (faults.category(), faults))
        .collect();
    by_category.into_values().collect()
}

pub async fn faults_change_nothing<S: Scenario>() -> Result<()> {
    let mut env = TestEnv::<S>::new().await?;
    let mut rng = rng::<S>()?;
    let clean = env.run_clean(&[]).await.context("the clean run")?;
    env.run(&Fault::None.into(), &clean)
        .await
        .context("a second clean run")?;
    let mut counts = BTreeMap::<String, usize>::new();
    let mut failures = Vec::new();
    for fault in choose(&Fault::all(&env.counts().await?, &mut rng), &mut rng) {
        let started = std::time::Instant::now();
        let result = env.run(&fault, &clean).await;
        let is_verbose = std::env::var_os("CHAOS").is_some();
        match result {
            Ok(was_injected) => {
                *counts.entry(fault.category()).or_default() += usize::from(was_injected);
                if is_verbose {
                    eprintln!(
                        "{}: {fault}: {} in {:.0?}",
                        S::CHART,
                        if was_injected {
                            "survived"
                        } else {
                            "not reached"
                        },
                        started.elapsed()
                    );
                }
            }
            Err(error) => {
                let log = env
                    .leader()
                    .map(|leader| leader.process.log_tail())
                    .unwrap_or_default();
                eprintln!("{}: {fault}: {error:#}\n{log}", S::CHART);
                failures.push(fault.to_string());
                drop(env);
                env = TestEnv::new().await?;
            }
        }
        e2e::take_controller_logs();
    }
    ensure!(
        failures.is_empty(),
        "it did not survive {failures:?}; CHAOS_SEED={} CHAOS=<one of them> repeats it",
        seed()?
    );
    ensure!(
        counts.values().any(|count| *count > 0),
        "no fault was injected"
    );
    if is_exhaustive() {
        eprintln!("{} survived {counts:?}", S::CHART);
    }
    Ok(())
}
