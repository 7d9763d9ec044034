# One node, and the Postgres that holds all its data. The two secrets come from the environment, or from .env beside this file.
name: footprints

services:
  footprints:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      FOOTPRINTS_API_KEY: ${FOOTPRINTS_API_KEY:?set it to a long random string}
      FOOTPRINTS_DATABASE_URL: postgres://footprints@postgres/footprints
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s
      start_period: 1m
    stop_grace_period: 2m30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: footprints
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    volumes:
      - postgres:/var/lib/postgresql
    # Over TCP, because the image's first start runs a short-lived server on the socket alone.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=footprints]
      interval: 2s
      start_period: 1m
    stop_grace_period: 1m
    shm_size: 256mb

volumes:
  postgres:
