# From the top of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=$(scripts/version) -t footprints .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -tags timetzdata -ldflags "-s -w -X main.version=$VERSION" -o /footprints ./cmd/footprints

# The image holds no Postgres: it needs DATABASE_URL, and a key because it listens on every address.
FROM alpine:3.22
RUN adduser -D -H -u 10001 footprints && install -d -o footprints -g footprints -m 0700 /var/lib/footprints
COPY --from=build /footprints /usr/local/bin/footprints
USER 10001:10001
# A container's disk may not outlive it, so the journal is in Postgres. A disk journal on a volume at the data directory is replayed first.
ENV FOOTPRINTS_LISTEN=:8080 FOOTPRINTS_JOURNAL=postgres FOOTPRINTS_DATA_DIR=/var/lib/footprints
EXPOSE 8080
ENTRYPOINT ["footprints"]
CMD ["serve"]
