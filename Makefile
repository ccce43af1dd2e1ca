# The scripts in hack/ keep tools and build output in ~/.cache/quintet, or in $QUINTET_CACHE.
.PHONY: help demo down test test-slow test-external chaos bench e2e e2e-families lint images dist check-shipped generate check-generated audit publish build tools testbed cluster-check
.NOTPARALLEL:

CLUSTER_TESTS = hack/cargo test --locked --workspace --test cluster --
# The only ignored unit tests are those that read the upstream fixtures.
UNIT_TESTS = hack/cargo nextest run --locked --workspace --no-tests=pass --no-fail-fast \
	--filterset 'not binary(=cluster)' $(if $(UPSTREAM_FIXTURES),--run-ignored=all)
export CHAOS_SEED ?= 1

help: ## Lists these targets
	@sed -n 's/^\([a-z0-9-]*\)[a-z -]*:.*## /\1\t/p' Makefile | expand -t 17

demo: testbed ## Shows all five controllers on a throwaway cluster; KEEP=1 leaves it up
	@KEEP=$(KEEP) hack/cluster run demo

down: ## Removes the cluster that KEEP=1 left up
	@hack/cluster down

test: tools build ## Unit tests, and the controllers against real API servers; ONLY=text picks by name
	$(UNIT_TESTS) $(ONLY)
	hack/cargo test --locked --workspace --doc --quiet $(ONLY)
	SUITE=quick $(CLUSTER_TESTS) $(ONLY)

test-slow: tools build ## The slow tests against API servers, and a sample of faults; ONLY=text picks by name
	@echo "CHAOS_SEED=$(CHAOS_SEED)"
	SUITE=slow $(CLUSTER_TESTS) --test-threads 3 $(ONLY)

test-external: tools build ## The tests against Istio, the operators and the cStor engine, if variables name those
	SUITE=external $(CLUSTER_TESTS) --test-threads 2 $(ONLY)

chaos: tools build ## Every fault and all bad input, for over an hour; ONLY=name picks a controller, CHAOS_SEED=n varies it
	@echo "CHAOS_SEED=$(CHAOS_SEED)"
	CHAOS=$${CHAOS:-all} $(CLUSTER_TESTS) --skip bad_objects --test-threads 3 chaos::$(ONLY)
	CHAOS=$${CHAOS:-all} $(CLUSTER_TESTS) --skip faults --skip obstacles --skip webhook --skip secrets --skip hostile --test-threads 1 chaos::$(ONLY)

e2e: testbed $(if $(ONLY),,e2e-families) ## Installs, upgrades and removes the charts on a throwaway cluster; ONLY=name picks a controller
	hack/images applications
	hack/cargo test --locked --workspace --test cluster --no-run
	SUITE=node KEEP=$(KEEP) hack/cluster run hack/cargo test --offline --workspace --test cluster -- node::$(ONLY)

e2e-families: testbed ## Runs the five core jobs on an IPv6-only cluster and on a dual-stack one
	KEEP= IP_FAMILY=ipv6 hack/cluster run demo
	KEEP= IP_FAMILY=dual hack/cluster run demo

bench: cluster-check tools build ## Measures optimised builds beside their baselines; ONLY=text picks by name
	hack/cargo build --locked --release --workspace --exclude e2e --exclude check-imports
	hack/bench $(ONLY)

lint: tools ## rustfmt, clippy, the direction of imports, shellcheck, actionlint, helm lint and the dependencies' licences
	hack/lint

audit: tools ## Checks the dependencies against the RustSec advisories, which it downloads
	hack/cargo deny check advisories

images: tools ## Writes optimised images to target/images
	hack/cargo build --locked --release --workspace --exclude e2e --exclude check-imports
	hack/images release

dist: images ## Writes each packaged chart and its image archive to target/dist
	hack/dist

check-shipped: testbed dist ## Runs each core job from target/dist, and from cargo install of the last commit
	hack/check-shipped

generate: tools build ## Regenerates the charts' CRDs and values schemas
	hack/generate

check-generated: tools build ## Fails if those are out of date
	hack/generate --check

publish: tools ## Pushes signed images and charts to REGISTRY for the tag VERSION; needs Docker
	hack/publish "$(REGISTRY)" "$(VERSION)"

testbed: cluster-check tools build
	@hack/images debug testbed

cluster-check:
	@hack/cluster check

build:
	@hack/cargo build --locked --workspace

tools:
	@hack/tools
