#!/bin/sh
# Puts SeaweedFS under node_modules/.cache, from conda-forge, and prints the folder to add to PATH.
set -eu
cache=$(cd "$(dirname "$0")/../.." && pwd)/node_modules/.cache/seaweedfs

if [ ! -x "$cache/bin/weed" ]; then
  conda=$(command -v micromamba || command -v conda)
  "$conda" create --yes --quiet --prefix "$cache" --override-channels --channel conda-forge seaweedfs >&2
fi
echo "$cache/bin"
