# The scripts in hack/ keep tools and build output in ~/.cache/quintet, or in $QUINTET_CACHE.
.PHONY: help demo down test test-slow test-external chaos e2e e2e-families bench lint audit generate check-generated \
	images dist push publish check-shipped check-published check-arm64 check-upgrade rust testbed cluster-check build tools dist-tools
.NOTPARALLEL:

# The last release, from which check-upgrade upgrades.
RELEASED = b6f953e969c3e2f9997ae6edf3add0111928a595
RUST = 1.95.0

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

chaos: tools build ## Every fault and all bad input, for some hours; ONLY=name picks a controller, CHAOS_SEED=n varies it
	@echo "CHAOS_SEED=$(CHAOS_SEED)"
	CHAOS=$${CHAOS:-all} $(CLUSTER_TESTS) --skip bad_objects --test-threads 3 chaos::$(ONLY)
	CHAOS=$${CHAOS:-all} $(CLUSTER_TESTS) --skip faults --skip obstacles --skip webhook --skip secrets --skip hostile --test-threads 1 chaos::$(ONLY)

e2e: testbed $(if $(ONLY),,e2e-families) ## Installs, upgrades and removes the charts on a throwaway cluster; ONLY=name picks a controller
	hack/test-images applications
	KEEP=$(KEEP) hack/test-on-node node node::$(ONLY)

e2e-families: testbed ## Runs the five core jobs on an IPv6-only cluster and on a dual-stack one
	KEEP= IP_FAMILY=ipv6 hack/cluster run demo
	KEEP= IP_FAMILY=dual hack/cluster run demo

bench: cluster-check tools build ## Measures optimised builds beside their baselines; ONLY=text picks by name
	hack/bench $(ONLY)

lint: tools ## rustfmt, clippy, the direction of imports, shellcheck, actionlint, helm lint and the dependencies' licences
	hack/lint

audit: tools ## Checks the dependencies against the RustSec advisories, which it downloads
	hack/cargo deny check advisories

generate: tools build ## Regenerates the charts' CRDs and values schemas
	hack/generate

check-generated: tools build ## Fails if those are out of date
	hack/generate --check

images: dist-tools ## Writes optimised images to target/images; takes ARCH and CONTROLLER, as dist does
	hack/images release target/images "$(ARCH)"

dist: dist-tools ## Writes the charts, images and SBOMs to target/dist; ARCH=arm64 cross-compiles, CONTROLLER=name picks one
	hack/dist $(ARCH)

push: dist-tools ## Pushes images, and charts that pin them, to REGISTRY; takes ARCH="amd64 arm64" and CONTROLLER
	hack/push "$(REGISTRY)" $(ARCH)

publish: ## Pushes the release VERSION to REGISTRY for both architectures, signed with COSIGN_KEY or as the workflow
	hack/publish "$(REGISTRY)" "$(VERSION)"

check-shipped: testbed dist ## Runs each core job from target/dist, and from cargo install of the last commit
	hack/check-shipped

check-published: testbed ## Publishes to a registry on loopback, verifies what it holds, and runs each core job from there
	hack/check-published

check-arm64: tools build ## Runs each core job with the arm64 binaries, under emulation; ONLY=text picks other tests
	hack/check-arm64 $(ONLY)

check-upgrade: testbed ## Upgrades from the last release to the working tree, under traffic
	hack/check-upgrade $(RELEASED)

rust: ## Installs the Rust that the workflows use, and makes it rustup's default
	rustup toolchain install $(RUST) --profile minimal --component clippy,rustfmt --no-self-update
	rustup default $(RUST)

testbed: cluster-check tools build
	@CONTROLLER= hack/images debug target/images
	@hack/test-images testbed

cluster-check:
	@hack/cluster check

build:
	@hack/cargo build --locked --workspace

tools:
	@hack/tools dist test

dist-tools: ## Installs Helm and crane into ~/.cache/quintet/tools/bin
	@hack/tools dist
