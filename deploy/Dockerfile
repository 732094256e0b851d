# Build from the repository's root:
#
#   docker build -f deploy/Dockerfile -t tokenledger .
#   docker build -f deploy/Dockerfile -t tokenledger:slim --target slim .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin tokenledger

# On some platforms the library is checked against its release archive, so that comes along.
FROM docker.io/library/node:22-bookworm-slim AS engine
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
COPY --from=build /source/target/release/tokenledger /usr/local/bin/
RUN library="$(tokenledger engine)" \
    && find "$(dirname "$library")" -name '*libchdb.*' -exec install -D -m 0644 -t /engine {} +

# Without the engine: for the exporter, and for a receiver on a ClickHouse server.
FROM docker.io/library/debian:bookworm-slim AS slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/tokenledger --shell /usr/sbin/nologin tokenledger \
    && install -d -o tokenledger -g tokenledger -m 0700 /var/lib/tokenledger
COPY --from=build /source/target/release/tokenledger /usr/local/bin/
# A container's ports are beyond loopback, so senders need a token, and the receiver makes itself a
# certificate unless it has TOKENLEDGER_TLS_CERT or TOKENLEDGER_PLAIN_HTTP.
ENV TOKENLEDGER_HOME=/var/lib/tokenledger \
    TOKENLEDGER_HTTP=0.0.0.0:4318 \
    TOKENLEDGER_GRPC=0.0.0.0:4317
USER 10001:10001
WORKDIR /var/lib/tokenledger
VOLUME /var/lib/tokenledger
EXPOSE 4317 4318
ENTRYPOINT ["tokenledger"]
CMD ["serve"]

FROM slim AS full
COPY --from=engine /engine/ /usr/local/lib/
ENV TOKENLEDGER_ENGINE=/usr/local/lib/libchdb.so
