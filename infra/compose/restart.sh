#!/usr/bin/env bash
# Replaces the two instances in turn, as for a new build or new variables, without losing a call.
# nginx does not ask /readyz, so each instance is first marked as down in its config.
set -euo pipefail
cd "$(dirname "$0")"

# mark edits the instance's line with a sed command, and gives nginx a second to act on it.
mark() {
  local edited
  edited=$(sed "/# $1/$2" nginx/instances.conf)
  printf '%s\n' "$edited" >nginx/instances.conf
  docker compose exec -T nginx nginx -s reload
  sleep 1
}

# An instance that an earlier run has left down goes first, so that one is always up.
instances=(gateway-1 gateway-2)
if grep -q 'down; # gateway-2' nginx/instances.conf; then instances=(gateway-2 gateway-1); fi

for instance in "${instances[@]}"; do
  mark "$instance" 's/\( down\)*;/ down;/'
  docker compose up --detach --build --no-deps --force-recreate "$instance"
  if ! docker compose exec -T nginx curl --fail --silent --output /dev/null --retry 45 --retry-delay 1 --retry-all-errors "http://$instance:8080/readyz"; then
    echo "$instance has not come up, and stays marked as down. See: docker compose logs $instance" >&2
    exit 1
  fi
  mark "$instance" 's/ down;/;/'
done
