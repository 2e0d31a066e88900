# An image with batchctl, for `--engine kubernetes`. Add to it whatever programs your jobs call.
FROM debian:12-slim AS build
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
COPY . /source
WORKDIR /source
ENV PATH=/opt/toolchain/bin:$PATH
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && scripts/install-toolchain /opt/toolchain \
    && scripts/install-packages build \
    && apt-get install -y --no-install-recommends dpkg-dev file \
    && cmake -S . -B /build -G Ninja \
    && cmake --build /build --target package

FROM debian:12-slim
COPY --from=build /build/batchctl_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata /tmp/batchctl_*.deb \
    && rm -rf /var/lib/apt/lists /tmp/batchctl_*.deb
USER 65534:65534
ENTRYPOINT ["batchctl"]
