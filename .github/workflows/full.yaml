# The suites that are too slow for each change. They run every night and before a release.
name: Full

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to replay
  workflow_call:

permissions:
  contents: read

# Each run has a new seed, which make prints. A re-run keeps the seed.
env:
  CHAOS_SEED: ${{ inputs.seed || github.run_id }}

jobs:
  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
        with: {cache: build}
      - run: make test-slow

  chaos:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        only: [scale-to-zero, deployment-splitter, virtualservice, scylla-monitoring, cstor-replica]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
        with: {cache: build}
      - run: make chaos ONLY=${{ matrix.only }}

  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        only: [scale-to-zero, deployment-splitter, virtualservice, scylla-monitoring, cstor-replica, together]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
        with: {cache: build}
      - run: make e2e ONLY=${{ matrix.only }}

  ip-families:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
        with: {cache: build}
      - run: make e2e-families

  artifacts:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        check: [shipped, published, arm64, upgrade]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        # cargo cannot fetch from a shallow clone, and the upgrade test needs the released commit.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: ./.github/actions/setup
        with: {cache: build}
      - run: make check-${{ matrix.check }}
