#!/usr/bin/env bash
# Runs whichever Compose is installed on the three-node cluster in compose/.
set -euo pipefail

export COMPOSE_FILE=${COMPOSE_FILE:-$(dirname "$0")/compose/compose.yaml}
export COMPOSE_PROJECT_NAME=${COMPOSE_PROJECT_NAME:-holdfast}
if docker compose version >/dev/null 2>&1; then
    exec docker compose "$@"
elif command -v docker-compose >/dev/null; then
    exec docker-compose "$@"
fi
echo "compose: neither \`docker compose\` nor \`docker-compose\` is installed" >&2
exit 1
