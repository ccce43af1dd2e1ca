# The image that `make images` assembles, for those who build with Docker:
#
#   docker build --target scale-to-zero -t localhost/quintet/scale-to-zero:dev .

# The binaries do not list their crates, so the SBOM is also taken from Cargo.lock.
ARG BUILDKIT_SBOM_SCAN_CONTEXT=true

# It cross-compiles, since an emulated build would take hours.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /source
COPY . .
# All five at once, so that their images share this layer.
RUN case $TARGETARCH in amd64) machine=x86_64 ;; arm64) machine=aarch64 ;; *) exit 1 ;; esac \
    && target=$machine-unknown-linux-gnu compiler=$machine-linux-gnu-gcc \
    && if ! command -v "$compiler"; then apt-get update && apt-get install --yes "crossbuild-essential-$TARGETARCH"; fi \
    && rustup target add "$target" \
    && TARGET_CC=$compiler RUSTFLAGS="-C target-feature=+crt-static -C linker=$compiler" \
       cargo build --locked --release --workspace --exclude e2e --exclude check-imports --target "$target" \
    && mv "target/$target/release" /built

FROM scratch AS base
LABEL org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /
USER 65532:65532

FROM base AS scale-to-zero
COPY --from=build /built/scale-to-zero /
ENTRYPOINT ["/scale-to-zero"]

FROM base AS deployment-splitter
COPY --from=build /built/deployment-splitter /
ENTRYPOINT ["/deployment-splitter"]

FROM base AS virtualservice
COPY --from=build /built/virtualservice /
ENTRYPOINT ["/virtualservice"]

FROM base AS scylla-monitoring
COPY --from=build /built/scylla-monitoring /
ENTRYPOINT ["/scylla-monitoring"]

FROM base AS cstor-replica
COPY --from=build /built/cstor-replica /
ENTRYPOINT ["/cstor-replica"]
