# shellcheck shell=bash
# Sourced by every script: where things are, and how cargo builds.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
export QUINTET_ROOT=$PWD
export QUINTET_CACHE=${QUINTET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/quintet}
export QUINTET_TOOLS=$QUINTET_CACHE/tools
export QUINTET_TEST_TOOLS=$QUINTET_CACHE/test-tools
export QUINTET_IMAGES=${QUINTET_SHIPPED:-$PWD/target/images}
export PATH=$QUINTET_TOOLS/bin:$PATH:$QUINTET_TEST_TOOLS/bin
# shellcheck disable=SC2034
controllers=(scale-to-zero deployment-splitter virtualservice scylla-monitoring cstor-replica)

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

[ "$(uname -s)" = Linux ] || die "the tests and the demo run on Linux only; use a Linux virtual machine"
command -v cargo >/dev/null || die "cargo is not on PATH; install Rust 1.95 or later. Under sudo, keep yours: sudo -E env PATH=\"\$PATH\" make ..."

# Binaries are static, so that the ones under test are the ones in the images. Naming the target
# keeps the flag away from procedural macros.
CARGO_BUILD_TARGET=$(rustc --print host-tuple)
export CARGO_BUILD_TARGET
[[ ${RUSTFLAGS:-} == *+crt-static* ]] || export RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$QUINTET_CACHE/build}
export QUINTET_BIN=$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/debug
PATH=$QUINTET_BIN:$PATH

# Cargo goes by file times, and would take another checkout's build of the workspace's crates for this one's.
mkdir -p "$CARGO_TARGET_DIR"
if [ "$(cat "$CARGO_TARGET_DIR/checkout" 2>/dev/null)" != "$PWD" ]; then
  cargo clean --quiet --workspace
  cargo clean --quiet --workspace --release
  echo "$PWD" >"$CARGO_TARGET_DIR/checkout"
fi
