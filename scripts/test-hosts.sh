#!/bin/sh
# Runs tests/hosts: the real agent clients against our binaries, cut off from the network and from the user's own agents.
#
#   test-hosts.sh [TEST FILE or bun test FLAG]...   run the tests, or those named
#   test-hosts.sh --script FILE [ARG]...            run a script that uses the same harness
#
# CROSSTALK_BIN_DIR names binaries to use instead of building them. Needs Linux with user namespaces, tmux and iproute2.
set -eu
cd -P "$(dirname "$0")/.."
clients=tests/hosts/clients

# Covers the folder $1 with an empty one. What the tests need from inside it, such as this checkout, is put back.
make_private() {
  stage=$(mktemp -d -p /dev/shm)
  mount -t tmpfs -o mode=1777 crosstalk "$stage"
  for needed in . node_modules "$clients/node_modules" "$CROSSTALK_BIN_DIR" "${PEERS:-.}" "$(dirname "$(command -v node)")/.."; do
    path=$(realpath -m "$needed")
    case $path in "$1"/*) [ ! -d "$path" ] || mount --rbind --mkdir "$path" "$stage${path#"$1"}" ;; esac
  done
  mount --rbind "$stage" "$1"
}

if [ $$ -eq 1 ] && [ "${1:-}" = --isolated ]; then
  shift
  ip link set lo up
  mount -t tmpfs crosstalk /dev/shm
  make_private /tmp
  # Scratch homes go here, because Codex's sandbox may write all of /tmp.
  make_private /var/tmp
  cd -P "$PWD"
  # No exec: as process 1 this shell reaps orphans, and when it ends the kernel ends everything else in here.
  if [ "${1:-}" = --script ]; then
    shift
    node_modules/.bin/bun "$@"
  else
    [ $# -gt 0 ] || set -- tests/hosts/
    node_modules/.bin/bun test --timeout 180000 "$@"
  fi
  exit
fi

sh scripts/bun.sh --version >/dev/null
[ -x "$clients/node_modules/.bin/gemini" ] || (cd "$clients" && npm ci) >&2
if [ -z "${CROSSTALK_BIN_DIR:-}" ]; then
  CROSSTALK_BIN_DIR=dist
  sh scripts/bun.sh scripts/build.ts
fi

exec env -i PATH="$PATH:/usr/sbin:/sbin" HOME=/var/tmp LANG=C.UTF-8 PEERS="${PEERS:-}" \
  CROSSTALK_BIN_DIR="$(realpath -m "$CROSSTALK_BIN_DIR")" \
  unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc sh scripts/test-hosts.sh --isolated "$@"
