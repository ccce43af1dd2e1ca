# shellcheck shell=bash
# Sourced by every script: where things are, and how cargo builds.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
export QUINTET_ROOT=$PWD
export QUINTET_CACHE=${QUINTET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/quintet}
export QUINTET_IMAGES=${QUINTET_IMAGES:-$PWD/target/images}
# hack/tools fills these folders. test-tools comes last, so that the programs of its dependencies do not hide the system's.
export PATH=$QUINTET_CACHE/tools/bin:$QUINTET_CACHE/sign-tools/bin:$QUINTET_CACHE/dev-tools/bin:$PATH:$QUINTET_CACHE/test-tools/bin

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
version() { cargo pkgid --locked quintet | sed 's/.*@//'; }
# The name that images use for the architecture $1, or for this machine's.
architecture_of() {
  case ${1:-$(uname -m)} in
    amd64 | x86_64) echo amd64 ;;
    arm64 | aarch64) echo arm64 ;;
    *) die "ARCH must be amd64 or arm64, not ${1:-$(uname -m)}" ;;
  esac
}

controllers=(scale-to-zero deployment-splitter virtualservice scylla-monitoring cstor-replica)
# The controllers to package: the one that CONTROLLER names, or all.
packaged=("${controllers[@]}")
[ -z "${CONTROLLER:-}" ] || packaged=("$CONTROLLER")
[[ " ${controllers[*]} " = *" ${packaged[0]} "* ]] || die "CONTROLLER must be one of: ${controllers[*]}"

[ "$(uname -s)" = Linux ] || die "the build, the tests and the demo run on Linux only; use a Linux virtual machine"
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
