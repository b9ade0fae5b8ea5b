#!/bin/sh
# Runs tests/real-clients: the real agent clients against our binaries, cut off from the network and from the user's own agents.
#
#   test-hosts.sh [TEST FILE or bun test FLAG]...   run the tests, or those named
#   test-hosts.sh --script FILE [ARG]...            run a script that uses the same harness
#
# CROSSTALK_BIN_DIR names binaries to use instead of building them. Needs Linux with user namespaces, tmux and iproute2.
# Two clients need Node 22: the one on PATH, else the one in CLIENT_NODE, else one that micromamba fetches.
set -eu
cd -P "$(dirname "$0")/.."
clients=tests/real-clients/clients

# Covers the folder $1 with an empty one. What the tests need from inside it, such as this checkout, is put back.
make_private() {
  stage=$(mktemp -d -p /dev/shm)
  mount -t tmpfs -o mode=1777 crosstalk "$stage"
  for needed in . node_modules "$clients/node_modules" "$CROSSTALK_BIN_DIR" "${PEERS:-.}" \
    "$(dirname "${CLIENT_NODE:-./bin/node}")/.." "$(dirname "$(command -v node)")/.."; do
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
    [ $# -gt 0 ] || set -- tests/real-clients/
    # A client's screen can drop a key while it redraws, so a test gets a second try. The output shows each that needed it.
    node_modules/.bin/bun test --timeout 180000 --retry 1 "$@"
  fi
  exit
fi

sh scripts/bun.sh --version >/dev/null
# "npm ls" fails if a pinned client is missing or of another version. "npm ci" would refuse the lock file,
# which leaves out some packages of other platforms; "npm install" keeps to its versions all the same.
(cd "$clients" && { npm ls --depth 0 >/dev/null 2>&1 || npm install --no-save --loglevel error; }) >&2
# Pi and Qwen Code do not start on Node 20.
if [ -z "${CLIENT_NODE:-}" ] && [ "$(node -p 'parseInt(process.versions.node)')" -lt 22 ]; then
  CLIENT_NODE=$PWD/$clients/node_modules/.node/bin/node
  [ -x "$CLIENT_NODE" ] || micromamba create -qy -p "${CLIENT_NODE%/bin/node}" -c conda-forge nodejs=24 >&2 || {
    echo "Cannot run Pi and Qwen Code: use Node 22 or later, or name such a node in CLIENT_NODE" >&2
    exit 1
  }
fi
if [ -z "${CROSSTALK_BIN_DIR:-}" ]; then
  CROSSTALK_BIN_DIR=dist
  sh scripts/bun.sh scripts/build.ts
fi

exec env -i PATH="$PATH:/usr/sbin:/sbin" HOME=/var/tmp LANG=C.UTF-8 PEERS="${PEERS:-}" CLIENT_NODE="${CLIENT_NODE:-}" \
  CROSSTALK_BIN_DIR="$(realpath -m "$CROSSTALK_BIN_DIR")" \
  unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc sh scripts/test-hosts.sh --isolated "$@"
