# A whole installation on one host. docs/deployment.md lists the settings, which go in .env.
name: typica

x-typica: &typica
  image: typica:0.2.0
  pull_policy: never
  restart: unless-stopped
  init: true
  user: ${TYPICA_USER:?the uid:gid that owns the keys and the store}
  environment: &environment
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: &login ${PREFECT_LOGIN:?name:password for Prefect}
  secrets:
    - { source: dask-cert, target: /run/secrets/dask/tls.crt }
    - { source: dask-key, target: /run/secrets/dask/tls.key }
  volumes:
    - ${TYPICA_SOURCE:?the folder of images}:/data/source:ro
    - ${TYPICA_STORE:?an existing folder for the store}:/data/store
    - cache:/cache

x-gpu-worker: &gpu-worker
  <<: *typica
  profiles: [gpu]
  gpus: all
  command: >-
    dask worker tls://scheduler:8786 --nthreads 2 --resources GPU=1
    --interface eth0 --dashboard-address 127.0.0.1:0

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?letters and digits}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U prefect
      interval: 5s

  prefect:
    <<: *typica
    build: { context: .., dockerfile: deployment/Dockerfile }
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /cache/ui
    secrets: []
    volumes: []
    ports: ["127.0.0.1:4200:4200"]
    networks: [default, database]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      test: >-
        no_proxy=127.0.0.1
        python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"
      interval: 5s
      start_period: 2m

  scheduler:
    <<: *typica
    command: dask scheduler --host scheduler --protocol tls --dashboard-address 127.0.0.1:8787

  cpu-worker:
    <<: *typica
    command: >-
      dask worker tls://scheduler:8786 --nworkers ${TYPICA_CPU_WORKERS:-4} --nthreads 1
      --interface eth0 --dashboard-address 127.0.0.1:0

  # One service for each device: copy these lines for a second.
  gpu-worker-0:
    <<: *gpu-worker
    environment: { <<: *environment, CUDA_VISIBLE_DEVICES: "0" }

  serve:
    <<: *typica
    command:
      [typica, serve, /data/source, --store, /data/store, --cron, "${TYPICA_CRON:-0 2 * * *}",
       --scheduler, "tls://scheduler:8786"]
    depends_on: { prefect: { condition: service_healthy } }

networks:
  database: { internal: true }

secrets:
  dask-cert: { file: ./dask-cert.pem }
  dask-key: { file: ./dask-key.pem }

volumes:
  cache:
  postgres:
