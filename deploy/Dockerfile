# From the root of the repository: docker build -f deploy/Dockerfile -t larder .
FROM golang:1.27-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags='-s -w' -o /larder ./cmd/larder

# DuckDB needs glibc and libstdc++. curl is for health checks, and locales for the collations of sources.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libstdc++6 locales tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/larder --create-home larder
COPY --from=build /larder /usr/bin/larder
USER 10001:10001
ENV LARDER_FILE=/etc/larder/larder.yaml LARDER_DATA_DIR=/var/lib/larder
VOLUME /var/lib/larder
EXPOSE 8470 5470
ENTRYPOINT ["larder"]
CMD ["serve"]
