name: Set up
description: Installs the pinned Rust, and restores the tools and the build cache
inputs:
  cache:
    description: Names the cache, for jobs that build the same things
    required: true
runs:
  using: composite
  steps:
    - run: make rust
      shell: bash
    - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ~/.cargo/registry
          ~/.cache/quintet/tools
          ~/.cache/quintet/dev-tools
          ~/.cache/quintet/test-tools
          ~/.cache/quintet/build
        key: ${{ inputs.cache }}-${{ runner.arch }}-${{ hashFiles('Cargo.lock', 'hack/tools') }}
