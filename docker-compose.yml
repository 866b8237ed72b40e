# See docs/install.md for the .env file that this reads.

x-database-url: &database-url
  postgresql://deixis:${POSTGRES_PASSWORD:?set it in .env}@postgres/deixis

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: deixis
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "deixis"]
      interval: 2s
      retries: 30

  hub:
    build: { context: ., dockerfile: ops/Dockerfile, target: hub }
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      DEIXIS_DATABASE_URL: *database-url
      DEIXIS_TOKEN: ${DEIXIS_TOKEN:?set it in .env}
      DEIXIS_ADDRESS: ${DEIXIS_ADDRESS:-127.0.0.1}
      DEIXIS_PLAIN_HTTP: ${DEIXIS_PLAIN_HTTP:-}
      # Within the container; `ports` decides who can reach it.
      DEIXIS_BIND: 0.0.0.0
    ports: ["${DEIXIS_ADDRESS:-127.0.0.1}:8420:8420"]
    volumes: ["hub:/data"]
    networks:
      default:
        # Label Studio refuses a webhook to a host name without a dot.
        aliases: [hub.internal]

  worker:
    build: { context: ., dockerfile: ops/Dockerfile, target: worker }
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      DEIXIS_DATABASE_URL: *database-url
      DEIXIS_WORKER_NAME: compose
      DEIXIS_LABEL_STUDIO_URL: http://label-studio:8080
      DEIXIS_LABEL_STUDIO_PUBLIC_URL: ${LABEL_STUDIO_URL:-http://127.0.0.1:8421}
      DEIXIS_LABEL_STUDIO_TOKEN: ${LABEL_STUDIO_TOKEN:?set it in .env, to 40 hex digits}
      DEIXIS_WEBHOOK_HUB_URL: http://hub.internal:8420
      DEIXIS_WHISPER_MODEL: ${DEIXIS_WHISPER_MODEL:-}
      DEIXIS_LANGUAGE: ${DEIXIS_LANGUAGE:-}
      DEIXIS_PROMPT: ${DEIXIS_PROMPT:-}
      DEIXIS_ALIGNER_MODEL: ${DEIXIS_ALIGNER_MODEL:-}
      DEIXIS_LIVE_TRANSCRIPTION: ${DEIXIS_LIVE_TRANSCRIPTION:-}
      DEIXIS_LLM_URL: ${DEIXIS_LLM_URL:-}
      DEIXIS_LLM_MODEL: ${DEIXIS_LLM_MODEL:-}
      DEIXIS_LLM_KEY: ${DEIXIS_LLM_KEY:-}
      DEIXIS_TWICE_SHARE: ${DEIXIS_TWICE_SHARE:-}
    volumes: ["worker:/data"]

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    environment:
      LABEL_STUDIO_USERNAME: admin@deixis.localhost
      LABEL_STUDIO_PASSWORD: ${LABEL_STUDIO_PASSWORD:?set it in .env}
      LABEL_STUDIO_USER_TOKEN: ${LABEL_STUDIO_TOKEN:?set it in .env, to 40 hex digits}
      LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN: "true"
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      LABEL_STUDIO_SSRF_PROTECTION_ENABLED: "false"
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_FEATURE_FLAGS_OFFLINE: "true"
      # Keeps its tips panel, which has no switch, from fetching from GitHub.
      https_proxy: none://
    # This container does not encrypt, so it stays on this PC until you choose otherwise.
    ports: ["${LABEL_STUDIO_ADDRESS:-127.0.0.1}:8421:8080"]
    volumes: ["label-studio:/label-studio/data"]

volumes:
  postgres:
  hub:
  worker:
  label-studio:
