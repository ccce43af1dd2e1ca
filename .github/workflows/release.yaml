name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  full:
    uses: ./.github/workflows/full.yaml

  publish:
    needs: [check, full]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write # The images, the charts and their signatures.
      id-token: write # cosign signs as this workflow, with no key to keep.
    env:
      REGISTRY: ghcr.io/${{ github.repository_owner }}
      SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}
    # No cache is restored, so that nothing from another run reaches what is signed.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - run: make rust
      # These two build and test the binaries that the last step packs again, to the same images, and pushes.
      - run: make check-published
      - run: make check-arm64
      - run: docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: make publish VERSION="$GITHUB_REF_NAME"
