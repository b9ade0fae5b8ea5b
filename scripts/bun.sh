#!/bin/sh
# Runs the project's pinned Bun, first installing the dependencies with whichever of npm and Bun is present.
set -eu
cd "$(dirname "$0")/.."

if [ ! -x node_modules/.bin/bun ] || [ ! -d node_modules/zod ]; then
  if command -v npm >/dev/null 2>&1; then
    # When npm itself runs this, for "pack" or "install --global", it hands down that command's settings.
    npm ci --include=dev --global=false --prefix . --dry-run=false
  else
    bun install --no-save
  fi >&2
fi
PATH="$PWD/node_modules/.bin:$PATH" exec bun "$@"
