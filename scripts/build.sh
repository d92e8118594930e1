#!/bin/sh
# Installs the dependencies if they are missing or out of date, and builds dist/.
# With --if-stale, it builds only the parts whose sources have changed. Stdout is left to the command that follows.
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

mode=${1-}
due() {
  [ "$mode" != --if-stale ] || stale "$@"
}

if due dist/build-id index.ts src workflows activities worker scripts test/support/rig tsconfig.json package-lock.json; then
  node_modules/.bin/tsc --noCheck
  for bundle in dist/workflow-bundle.js dist/workflow-bundle-encrypting.js; do
    if due $bundle workflows src/core scripts/bundle-workflows.ts package-lock.json; then
      node dist/scripts/bundle-workflows.js
      break
    fi
  done
  if due dist/libraries.js scripts/*libraries.ts scripts/client-protocol.ts package-lock.json; then
    rm -f dist/*.cache
    node dist/scripts/bundle-libraries.js
  fi
  chmod +x dist/scripts/longhaul.js
  node dist/scripts/longhaul.js help >dist/help.txt
  # The background worker is replaced when this changes.
  find dist package-lock.json -type f ! -name build-id ! -name '*.cache' | sort | xargs cat | cksum >dist/build-id
fi
