# A fleet on one machine. Copy .env.example to .env first; docs/guides/deployment.md has the rest.
name: orchestrator

x-image: &image
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-broker: &broker
  ORCHESTRATOR_BROKER_URL: redis://:${REDIS_PASSWORD:?copy .env.example to .env and fill it in}@redis:6379/0

x-settings: &settings
  <<: *broker
  ORCHESTRATOR_DATABASE_URL: postgresql://orchestrator:${POSTGRES_PASSWORD:?copy .env.example to .env and fill it in}@postgres:5432/orchestrator
  ORCHESTRATOR_SIGNING_KEY: ${ORCHESTRATOR_SIGNING_KEY:?copy .env.example to .env and fill it in}
  ORCHESTRATOR_PUBLIC_URL: ${ORCHESTRATOR_PUBLIC_URL:-http://127.0.0.1:${API_PORT:-8000}}

x-process: &process
  <<: *image
  restart: unless-stopped
  env_file: [{path: .env, required: false}]
  environment: *settings
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 30s
  timeout: 25s
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?copy .env.example to .env and fill it in}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that first creates the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, orchestrator]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    # A trigger that waits here has no other copy, so Redis keeps its data on disk.
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?copy .env.example to .env and fill it in}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?copy .env.example to .env and fill it in}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *image
    command: [orchestrator, db, upgrade]
    environment: *settings
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *process
    command: [orchestrator, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *process
    command: [orchestrator, worker, --concurrency, "4"]
    # A step's default timeout, and a little more. One that is still running then is run again elsewhere.
    stop_grace_period: 310s
    healthcheck:
      <<: *health
      test: [CMD, orchestrator, doctor, --alive, worker]

  beat:
    <<: *process
    command: [orchestrator, beat]
    healthcheck:
      <<: *health
      test: [CMD, orchestrator, doctor, --alive, beat]

  triggers:
    <<: *process
    command: [orchestrator, triggers]
    healthcheck:
      <<: *health
      test: [CMD, orchestrator, doctor, --alive, triggers]

  flower:
    <<: *image
    restart: unless-stopped
    command: [orchestrator, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *broker
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?copy .env.example to .env and fill it in}
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:5555/healthcheck')"]

volumes:
  postgres:
  redis:
