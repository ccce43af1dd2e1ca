//! How a test is declared, chosen and run.

use std::{
    fmt,
    num::NonZero,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use libtest_mimic::{Arguments, Trial};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

/// Tests mostly wait. Each thread costs an API server or more, so the count has a limit.
const THREADS_PER_CORE: usize = 3;
const MOST_THREADS: usize = 12;

/// How long each finished test took, with its name and whether it passed.
static DURATIONS: Mutex<Vec<(Duration, String, bool)>> = Mutex::new(Vec::new());

/// Lists tests of the calling module. Each name may be followed by calls of [`Test`]'s methods.
macro_rules! tests {
    ($($name:ident $(.$method:ident($($argument:expr),*))*),* $(,)?) => {
        vec![$(
            $crate::runner::Test::new(module_path!(), stringify!($name), $name)
                $(.$method($($argument),*))*
        ),*]
    };
}
pub(crate) use tests;

/// The tests of one make target. The variable `SUITE` picks a suite, and without it all run.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Suite {
    /// `make test`
    Quick,
    /// `make test-slow`
    Slow,
    /// `make test-external`
    External,
    /// `make e2e`
    Node,
    /// `make check-shipped`
    Shipped,
    /// `make check-published`
    Published,
    /// `make check-upgrade`
    Upgrade,
}

/// Something without which a test cannot run.
#[derive(Clone, Copy)]
pub enum Need {
    /// A program on PATH. If it is missing, the test is ignored, or in CI fails.
    Program(&'static str),
    /// A variable that a script in `hack/` sets. If it is missing, the same holds.
    Variable(&'static str),
    /// A variable that names another project's program or files. If it is missing, the test is
    /// ignored, in CI too.
    Optional(&'static str),
    /// A program on PATH that no script in `hack/` installs. If it is missing, the same holds.
    OptionalProgram(&'static str),
}

/// Other projects' CRDs and manifests.
pub const UPSTREAM_FIXTURES: Need = Need::Optional("UPSTREAM_FIXTURES");

/// What every test needs.
const COMMON_NEEDS: [Need; 8] = [
    Need::Variable("QUINTET_ROOT"),
    Need::Program("etcd"),
    Need::Program("kube-apiserver"),
    Need::Program("kube-controller-manager"),
    Need::Program("kubectl"),
    Need::Program("helm"),
    Need::Program("prometheus"),
    Need::Program("standin"),
];

impl Need {
    fn is_met(self) -> bool {
        match self {
            Self::Program(name) | Self::OptionalProgram(name) => e2e::installed(name).is_some(),
            Self::Variable(name) | Self::Optional(name) => std::env::var_os(name).is_some(),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Program(name)
        | Self::Variable(name)
        | Self::Optional(name)
        | Self::OptionalProgram(name)) = self;
        write!(f, "needs {name}")
    }
}

type Body = Box<dyn FnOnce(&Runtime) -> Result<()> + Send>;

pub struct Test {
    name: String,
    suite: Suite,
    needs: Vec<Need>,
    is_sealed: bool,
    body: Body,
}

impl Test {
    /// A test of the quick suite.
    pub fn new(
        module: &str,
        name: &str,
        body: impl AsyncFnOnce() -> Result<()> + Send + 'static,
    ) -> Self {
        let module = module.trim_start_matches("cluster::").replace('-', "_");
        Self {
            name: format!("{module}::{name}"),
            suite: Suite::Quick,
            needs: COMMON_NEEDS.into(),
            is_sealed: false,
            body: Box::new(|runtime| runtime.block_on(body())),
        }
    }

    /// Moves the test to the slow suite.
    pub fn slow(self) -> Self {
        self.in_suite(Suite::Slow)
    }

    pub fn in_suite(mut self, suite: Suite) -> Self {
        self.suite = suite;
        self
    }

    pub fn needs(mut self, need: Need) -> Self {
        self.needs.push(need);
        self
    }

    /// Runs the test in a network namespace of its own.
    pub fn sealed(mut self) -> Self {
        self.is_sealed = true;
        self.needs(Need::Program("unshare"))
            .needs(Need::Program("ip"))
    }

    fn into_trial(self) -> Trial {
        let mut missing = self.needs.clone();
        missing.retain(|need| !need.is_met());
        let optional = missing
            .iter()
            .find(|need| matches!(need, Need::Optional(_) | Need::OptionalProgram(_)));
        let Some(&need) = optional.or(missing.first()) else {
            return Trial::test(self.name.clone(), || Ok(self.run()?));
        };
        let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        Trial::test(self.name, move || Err(need.into()))
            .with_kind(need.to_string())
            .with_ignored_flag(optional.is_some() || !is_ci)
    }

    fn run(self) -> Result<()> {
        let started = Instant::now();
        let result = e2e::pool::with_pool(|| {
            let runtime = Runtime::new()?;
            if self.is_sealed && !e2e::is_sealed() {
                return runtime.block_on(e2e::run_sealed(&self.name));
            }
            if self.is_sealed {
                runtime.block_on(e2e::enable_loopback())?;
            }
            (self.body)(&runtime)
        });
        let record = (started.elapsed(), self.name, result.is_ok());
        DURATIONS.lock().push(record);
        let logs = e2e::take_controller_logs().join("\n\n");
        result.map_err(|error| anyhow!("{error:#}\n\n{logs}"))
    }
}

/// Runs the tests that `SUITE` and the command line pick, and prints how long each took.
pub fn run(mut tests: Vec<Test>) -> Result<ExitCode> {
    if let Ok(name) = std::env::var("SUITE") {
        let suite = Suite::from_str(&name, false).map_err(|error| anyhow!("SUITE: {error}"))?;
        tests.retain(|test| test.suite == suite);
    }
    let mut arguments = Arguments::from_args();
    // So that a controller's name picks its tests.
    arguments.filter = arguments.filter.map(|filter| filter.replace('-', "_"));
    let threads = if std::env::var_os(e2e::Node::VARIABLE).is_some() {
        // The tests would share the node.
        1
    } else {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        MOST_THREADS.min(THREADS_PER_CORE * cores)
    };
    arguments.test_threads.get_or_insert(threads);

    let trials = tests.into_iter().map(Test::into_trial).collect();
    let conclusion = libtest_mimic::run(&arguments, trials);
    e2e::pool::shut_down();
    print_durations();
    Ok(conclusion.exit_code())
}

/// The slowest test comes last but for those that failed.
fn print_durations() {
    let mut durations = DURATIONS.lock();
    durations.sort_by_key(|(duration, _, has_passed)| (!has_passed, *duration));
    for (duration, name, has_passed) in durations.iter() {
        let outcome = if *has_passed { "ok" } else { "FAILED" };
        println!("{outcome:>6} {:6.1} s  {name}", duration.as_secs_f64());
    }
}
