# `farwatch up` in a container, for amd64 and arm64. docs/guides/nvr.md shows how to use it.
ARG BASE=debian:trixie-slim
FROM $BASE

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates mosquitto python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /data farwatch \
    && install -d -m 700 -o farwatch -g farwatch /data \
    && install -d -o farwatch -g farwatch /var/cache/farwatch

ARG EXTRAS=notify,tools,identify
COPY . /src
RUN python3 -m venv /opt/farwatch && /opt/farwatch/bin/pip install --no-cache-dir "/src[$EXTRAS]" && rm -rf /src

USER 1000:1000
ENV PATH=/opt/farwatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/farwatch \
    HF_HOME=/data/models \
    FARWATCH_STATE_DIR=/data \
    FARWATCH_LISTEN=0.0.0.0
# The kernels are compiled for the processor that builds the image. Another kind compiles its own at the first start.
RUN python -m farwatch.edge.detector.precompile '{}'

WORKDIR /data
VOLUME /data
EXPOSE 8642
# `up` itself restarts a camera or the broker, so this asks only whether the hub answers.
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client, ssl; \
page = http.client.HTTPSConnection('127.0.0.1', 8642, timeout=10, context=ssl._create_unverified_context()); \
page.request('GET', '/'); raise SystemExit(page.getresponse().status >= 500)"]
ENTRYPOINT ["farwatch", "up"]
CMD ["/data/fleet.toml"]
