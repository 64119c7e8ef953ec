# A search server on PostgreSQL and Dask, and two inference replicas. See docs/deployment.md.
name: swarmlens

x-search: &search
  build: {context: .., dockerfile: deploy/search.Dockerfile}
  init: true
  restart: unless-stopped

x-inference: &inference
  build: {context: .., dockerfile: deploy/inference.Dockerfile}
  init: true

x-replica: &replica
  <<: *inference
  restart: unless-stopped
  command: >
    swarmlens-inference-server --listen 0.0.0.0:7451 --keys /keys
    --follow search:7450 --connection /keys/replica.swarmlens

services:
  pair:
    <<: *inference
    profiles: [tools]
    entrypoint: [swarmlens, pair, --keys, /keys]
    volumes: ["keys:/keys", "search:/data"]
    network_mode: none

  search:
    <<: *search
    command: >
      swarmlens-search-server --listen 0.0.0.0:7450 --keys /keys --dask tcp://scheduler:8786
    environment:
      SWARMLENS_STORAGE: postgresql://swarmlens@database/swarmlens
      PGPASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD in deploy/.env}
    ports: ["7450:7450"]
    volumes: ["keys:/keys:ro", "search:/data"]
    networks: [default, backend]
    depends_on:
      database: {condition: service_healthy}
      scheduler: {condition: service_started}

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: swarmlens
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD in deploy/.env}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, swarmlens]
      interval: 2s
      retries: 30
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [backend]

  scheduler:
    <<: *search
    command: dask scheduler --no-dashboard
    networks: [backend]

  worker:
    <<: *search
    command: dask worker tcp://scheduler:8786 --nthreads ${WORKER_THREADS:-2} --no-dashboard
    networks: [backend]

  replica-a:
    <<: *replica
    ports: ["7451:7451"]
    volumes: ["keys:/keys:ro", "replica-a:/data"]

  replica-b:
    <<: *replica
    ports: ["7453:7451"]
    volumes: ["keys:/keys:ro", "replica-b:/data"]

networks:
  # Whoever reaches Dask can run code on it, so nothing outside may.
  backend: {internal: true}

volumes: {keys: {}, search: {}, database: {}, replica-a: {}, replica-b: {}}
