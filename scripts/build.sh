#!/bin/sh
# Installs the dependencies if they are missing or out of date, and builds dist/.
# With --if-stale, it builds only if a source has changed. Stdout is left to the command that follows.
set -eu
cd "$(dirname "$0")/.."
exec >&2

# True if the first file is missing, or older than something in the other paths.
stale() {
  made=$1
  shift
  [ ! -e "$made" ] || [ -n "$(find "$@" -newer "$made" | head -n 1)" ]
}

if stale node_modules/.package-lock.json package-lock.json; then
  npm install --include=dev --ignore-scripts --no-save --no-audit --no-fund
  touch node_modules/.package-lock.json
fi

if [ "${1-}" != --if-stale ] || stale dist/build-id index.ts src workflows activities worker scripts test/support/rig tsconfig.json package-lock.json; then
  node_modules/.bin/tsc --noCheck
  node dist/scripts/bundle-workflows.js
  rm -f dist/*.cache
  node dist/scripts/bundle-libraries.js
  chmod +x dist/scripts/longhaul.js
  node dist/scripts/longhaul.js help >dist/help.txt
  # The background worker is replaced when this changes.
  find dist package-lock.json -type f ! -name build-id ! -name '*.cache' | sort | xargs cat | cksum >dist/build-id
fi
