# PostgreSQL, the server and two CPU workers; with --profile gpu, also a worker for this machine's GPUs.
# docs/deploy.md shows how to make the secrets.
name: ringside

x-worker: &worker
  build: {context: ., target: cpu}
  init: true
  restart: unless-stopped
  depends_on:
    server: {condition: service_healthy}
  environment:
    RINGSIDE_SERVER: http://server:7464
    RINGSIDE_TOKEN: ${RINGSIDE_WORKER_TOKEN:?see docs/deploy.md}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ringside
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ringside]
      interval: 2s
      retries: 30

  server:
    build: {context: ., target: cpu}
    hostname: server
    restart: unless-stopped
    command: [server, --listen, "0.0.0.0:7464", --data, /data]
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      RINGSIDE_DB: postgres://ringside@postgres/ringside
      PGPASSWORD: ${POSTGRES_PASSWORD}
      RINGSIDE_ADMIN_TOKEN: ${RINGSIDE_ADMIN_TOKEN:?see docs/deploy.md}
      RINGSIDE_WORKER_TOKEN: ${RINGSIDE_WORKER_TOKEN}
    ports: ["127.0.0.1:7464:7464"]
    volumes: [server:/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7464/healthz"]
      interval: 2s
      retries: 30

  node-1:
    <<: *worker
    command: [worker, --name, node-1, --slots, "4", --data, /data]
    volumes: [node-1:/data]

  node-2:
    <<: *worker
    command: [worker, --name, node-2, --slots, "4", --data, /data]
    volumes: [node-2:/data]

  gpu-1:
    <<: *worker
    profiles: [gpu]
    build: {context: ., target: gpu}
    command: [worker, --name, gpu-1, --data, /data]
    volumes: [gpu-1:/data]
    ipc: host
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes: {postgres: {}, server: {}, node-1: {}, node-2: {}, gpu-1: {}}
