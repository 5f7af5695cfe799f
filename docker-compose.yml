# Put POSTGRES_PASSWORD and PREFECT_PASSWORD, letters and digits only, in a .env file. See docs/operations.md.
name: foldcast

x-foldcast: &foldcast
  build: .
  image: foldcast:local
  pull_policy: never
  user: "1000:1000"
  init: true
  restart: unless-stopped

x-private: &private
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"

x-client: &client
  <<: *private
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: foldcast:${PREFECT_PASSWORD:?set it in .env}

# The runner and the workers must see the workspace at the same path.
x-volumes: &volumes
  - workspace:/data
  - downloads:/home/foldcast/.cache

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 10s

  prefect:
    <<: *foldcast
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *private
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: foldcast:${PREFECT_PASSWORD:?set it in .env}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 15s
      start_period: 2m

  runner:
    <<: *foldcast
    command: [foldcast, serve]
    environment:
      <<: *client
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8080"
    volumes: *volumes
    depends_on:
      prefect: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
      interval: 30s
      start_period: 2m

  # Set run.dask = "tcp://scheduler:8786" in foldcast.toml, and start with --profile dask.
  scheduler:
    <<: *foldcast
    profiles: [dask]
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard]
    environment: *client
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8786), 5)"]
      interval: 15s
      start_period: 1m

  worker:
    <<: *foldcast
    profiles: [dask]
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --worker-port, "9000", --no-dashboard]
    environment:
      <<: *client
      OMP_NUM_THREADS: "1"
    volumes: *volumes
    deploy: { replicas: 2 }
    depends_on:
      scheduler: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 9000), 5)"]
      interval: 30s
      start_period: 1m

volumes:
  postgres:
  workspace:
  downloads:
