# One image for the server, workers and the client. The target gpu adds ringside-cuda, NCCL and cuBLAS, and gpu-efa what AWS's network needs.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /out/ringside ./cmd/ringside

FROM nvidia/cuda:12.9.1-devel-ubuntu24.04 AS build-cuda
COPY --from=build /usr/local/go /usr/local/go
COPY --from=build /go/pkg/mod /root/go/pkg/mod
COPY --from=build /src /src
RUN PATH=/usr/local/go/bin:$PATH GOFLAGS=-buildvcs=false /src/scripts/build-cuda /out/ringside-cuda

FROM nvidia/cuda:12.9.1-runtime-ubuntu24.04 AS gpu
RUN apt-get update && apt-get install -y --no-install-recommends ibverbs-providers && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /data ringside
COPY --from=build /out/ringside /usr/local/bin/
COPY --from=build-cuda /out/ringside-cuda /usr/local/bin/
USER ringside
WORKDIR /data
ENTRYPOINT ["ringside"]

# On EFA, NCCL needs libfabric and aws-ofi-nccl, and without them uses TCP. AWS's installer has both.
FROM gpu AS gpu-efa
ARG EFA_VERSION=1.47.0
USER root
ADD https://efa-installer.amazonaws.com/aws-efa-installer-${EFA_VERSION}.tar.gz /tmp/efa.tar.gz
RUN apt-get update && tar -xf /tmp/efa.tar.gz -C /tmp \
    && (cd /tmp/aws-efa-installer && ./efa_installer.sh -y --skip-kmod --skip-limit-conf --no-verify) \
    && ldconfig && ldconfig -p | grep libnccl-net-ofi && rm -rf /tmp/* /var/lib/apt/lists/*
ENV NCCL_NET_PLUGIN=ofi
USER ringside

FROM debian:bookworm-slim AS cpu
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /data ringside
COPY --from=build /out/ringside /usr/local/bin/
USER ringside
WORKDIR /data
ENTRYPOINT ["ringside"]
