# The image that `make images` assembles, for those who build with Docker:
#
#   docker build --target scale-to-zero -t localhost/quintet/scale-to-zero:dev .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# All five at once, so that their images share this layer.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --workspace --exclude e2e --target "$target" \
    && mv "target/$target/release" /built

FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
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
