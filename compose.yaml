# A gateway, PostgreSQL and two workers. See docs/workers.md.
name: threadwright

x-bot: &bot
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env # DISCORD_BOT_TOKEN, a provider's key and POSTGRES_PASSWORD
  environment:
    THREADWRIGHT_CONFIG: /config/config.json5
  volumes:
    - ./compose:/config:ro # a folder, since an edit that replaces a mounted file would not be seen
    - state:/state
  cap_drop: [ALL]
  # Docker's defaults keep the sandbox from starting. docs/workers.md says what lifting them trades.
  # security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: threadwright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one of letters and digits in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=threadwright]
      interval: 2s
      retries: 30

  gateway:
    <<: *bot
    command: [gateway]
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *bot
    command: [worker]
    depends_on:
      postgres: { condition: service_healthy }
    deploy:
      replicas: 2

volumes:
  database:
  state:
