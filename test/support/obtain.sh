#!/bin/sh
# Usage: obtain.sh PROGRAM PACKAGE. Puts it under node_modules/.cache, from conda-forge, and prints the folder to add to PATH.
set -eu
cache=$(cd "$(dirname "$0")/../.." && pwd)/node_modules/.cache/$2

if [ ! -x "$cache/bin/$1" ]; then
  conda=$(command -v micromamba || command -v conda)
  "$conda" create --yes --quiet --prefix "$cache" --override-channels --channel conda-forge "$2" >&2
fi
echo "$cache/bin"
