#!/bin/sh
# Runs tests on the macOS side of lib/base/platform.ts, on Linux, while the host name changes several times a second.
#
#   test-mac.sh [TEST FILE or bun test FLAG]...   by default, the tests of sessions, locks and faults
#
# Needs user namespaces and procps. It cannot stand in for FSEvents, APFS, seatbelt, signing, BSD tools or sleep.
set -eu
cd "$(dirname "$0")/.."

if [ $$ -ne 1 ]; then
  sh scripts/bun.sh scripts/build.ts
  exec unshare --map-root-user --uts --pid --fork --kill-child --mount-proc sh scripts/test-mac.sh "$@"
fi

# As process 1 this shell reaps orphans, and when it ends the kernel ends this loop.
(while :; do for network in home cafe office; do hostname "mac.$network" && sleep 0.3; done; done) &
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
[ $# -gt 0 ] || set -- tests/agents/succession.test.ts tests/agents/together.test.ts tests/base/lock.test.ts \
  tests/faults/locks.test.ts tests/faults/inline-mail.test.ts
export CROSSTALK_MAC_TOOLS="$PWD/tests/support/mac"
PATH=$CROSSTALK_MAC_TOOLS:$PATH CROSSTALK_BIN_DIR=dist sh scripts/bun.sh test --timeout 120000 --parallel=3 "$@"
