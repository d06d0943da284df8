# One container, on SQLite:
#     docker compose up
# Two API replicas and two workers, on PostgreSQL (see docs/deployment.md):
#     echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" >> .env
#     docker compose --profile fleet up api worker

x-settings: &settings
  DOWNSLOPE_API_KEYS: ${DOWNSLOPE_API_KEYS:-}
  DOWNSLOPE_CORS_ORIGINS: ${DOWNSLOPE_CORS_ORIGINS:-}
  DOWNSLOPE_JOB_CONCURRENCY: ${DOWNSLOPE_JOB_CONCURRENCY:-2}
  DOWNSLOPE_JOB_RETENTION_SECONDS: ${DOWNSLOPE_JOB_RETENTION_SECONDS:-}
  DOWNSLOPE_DRAIN_SECONDS: "40"

x-downslope: &downslope
  build:
    context: .
    args:
      FAST: ${FAST:-}
  init: true
  restart: unless-stopped
  # The drain, twice the time limit and 5 s make 65 s.
  stop_grace_period: 70s

x-fleet: &fleet
  <<: *downslope
  profiles: [fleet]
  environment:
    <<: *settings
    DOWNSLOPE_DATABASE_URL: postgresql://downslope@postgres/downslope
    DOWNSLOPE_EMBEDDED_WORKER: "false"
    # Read by PostgreSQL's client library. Unlike in the URL, any character will do.
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  volumes:
    - fleet-data:/data
  depends_on:
    postgres:
      condition: service_healthy

services:
  downslope:
    <<: *downslope
    environment: *settings
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data

  # Two services, since replicas of one race for the first port of a range. Starting the first starts both.
  api:
    <<: *fleet
    ports:
      - 127.0.0.1:8001:8000
    depends_on:
      postgres:
        condition: service_healthy
      api-2:
        condition: service_started

  api-2:
    <<: *fleet
    ports:
      - 127.0.0.1:8002:8000

  worker:
    <<: *fleet
    deploy:
      replicas: 2
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "8000"]
    # The image's health check asks port 8000 for /healthz, and the metrics server answers on every path.

  postgres:
    image: postgres:15
    profiles: [fleet]
    restart: unless-stopped
    environment:
      POSTGRES_USER: downslope
      # Compose would demand a required variable of every profile. The image refuses an empty password by itself.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - fleet-database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, downslope]
      interval: 2s
      retries: 30

volumes:
  data:
  fleet-data:
  fleet-database:
