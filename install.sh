#!/bin/sh
# Installs crosstalk, with the names comms, chute and watch-hooks, from a release or from the checkout that this file is in.
# The braces make a shell read to the end before it runs anything, so a download that is cut short does nothing.
{
set -eu

# A release fills these in.
BASE_URL=''
RELEASE=''

NAMES='comms chute watch-hooks'
ALIASES='catalyst-comms:comms agentchute:chute'

usage() {
  cat <<'EOF'
Usage: install.sh [flags]

  --from URL|DIR       The folder that holds a release's files
  --to DIR             Where it goes (default: where it is now, or else ~/.local/bin)
  --version VERSION    The release to install; with no value, print this installer's
  --aliases            Add the names catalyst-comms and agentchute, where they are free
  --setup, --no-setup  Whether to run "crosstalk install"; on a terminal it offers to
  --dry-run            Show what would be done, and do nothing
  --uninstall          Remove the program, its other names and its hooks

Example:
  sh install.sh --to ~/bin --aliases --no-setup
EOF
}

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

say() {
  printf '%s\n' "$1"
}

has() {
  command -v "$1" >/dev/null 2>&1
}

# Looks before it runs anything, since another program of that name may ignore its arguments.
mentions_us() {
  grep -q crosstalk "$1" 2>/dev/null
}

is_ours() {
  mentions_us "$1" || return 1
  case $("$1" --version 2>/dev/null </dev/null) in "${1##*/} "[0-9]*) ;; *) false ;; esac
}

# The folder of an earlier install on PATH, or else the usual one. What npm has linked is npm's to upgrade.
find_install() {
  for name in crosstalk watch-hooks; do
    found=$(command -v "$name") || continue
    if [ ! -L "$found" ] && [ -w "$(dirname "$found")" ] && [ "$(head -c 2 "$found")" != '#!' ] && is_ours "$found"; then
      dirname "$found" && return
    fi
  done
  say "$HOME/.local/bin"
}

read_flags() {
  from='' to='' version='' setup=ask action=install_programs wants_aliases=false is_dry_run=false
  while [ $# -gt 0 ]; do
    case $1 in
      --from=* | --to=* | --version=*) flag=$1 && shift && set -- "${flag%%=*}" "${flag#*=}" "$@" && continue ;;
      --from | --to)
        [ -n "${2:-}" ] || fail "Missing a value after $1"
        if [ "$1" = --from ]; then from=$2; else to=$2; fi
        shift
        ;;
      --version)
        [ $# -gt 1 ] || { say "crosstalk installer ${RELEASE:-from a checkout}" && exit 0; }
        version=${2#v} && shift
        case $version in '' | [!0-9]* | *[!0-9A-Za-z.-]*) fail "Cannot use \"$1\" for --version: expected one such as 1.2.0" ;; esac
        ;;
      --aliases) wants_aliases=true ;;
      --setup) setup=yes ;;
      --no-setup) setup=no ;;
      --dry-run) is_dry_run=true ;;
      --uninstall) action=uninstall_programs ;;
      -h | --help) usage && exit 0 ;;
      *) fail "Unknown flag \"$1\"; see --help" ;;
    esac
    shift
  done
  to=${to:-$(find_install)}
  case $to in /*) ;; *) to=$PWD/$to ;; esac
  to=${to%/}
}

find_platform() {
  case $(uname -s) in
    Linux) system=linux ;;
    Darwin) system=darwin ;;
    *) fail "Cannot install on $(uname -s): there are builds for Linux and macOS" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) platform=$system-x64 ;;
    aarch64 | arm64) platform=$system-arm64 ;;
    *) fail "Cannot install on $(uname -m): there are builds for x64 and arm64" ;;
  esac
}

# Sets $from, or else $checkout.
find_source() {
  checkout=''
  if [ -n "$from" ]; then
    from=${from%/}
  elif [ -n "$BASE_URL" ]; then
    from=$BASE_URL
    # The releases of one project sit side by side, each in a folder named for its version.
    case $BASE_URL in *"$RELEASE") from=${BASE_URL%"$RELEASE"}${version:-$RELEASE} ;; esac
  elif [ -f "$0" ] && [ -f "$(dirname "$0")/checksums.txt" ]; then
    from=$(dirname "$0")
  elif [ -f "$0" ] && [ -f "$(dirname "$0")/comms.ts" ] && [ -z "$version" ]; then
    checkout=$(dirname "$0")
  else
    fail 'Cannot tell where the release is: pass --from URL or --from DIR'
  fi
}

# Copies the release's file $1 to the staging folder. With $2, shows progress.
fetch() {
  case $from in
    http://* | https://*)
      if has curl; then
        curl --fail --location --show-error "$([ $# -gt 1 ] && echo --progress-bar || echo --silent)" --output "$stage/$1" "$from/$1"
      else
        wget "$([ $# -gt 1 ] && echo --progress=bar || echo --quiet)" -O "$stage/$1" "$from/$1"
      fi
      ;;
    *) cp "$from/$1" "$stage/$1" ;;
  esac || fail "Cannot fetch $from/$1; nothing was changed"
}

stage_release() {
  if [ "$system" = linux ] && ldd --version 2>&1 | grep -qi musl; then
    fail "Cannot install here: the Linux binary needs glibc, and this system has musl; nothing was changed. With Node 20 or Bun, put $from/crosstalk.mjs on your PATH as crosstalk instead"
  fi
  fetch checksums.txt
  entry=$(tr -d '\r' <"$stage/checksums.txt" | grep -E "^[0-9a-f]{64} [ *]crosstalk-${version:-[0-9A-Za-z.-]+}-$platform\.tar\.gz\$" | tail -n 1)
  [ -n "$entry" ] || fail "Cannot find a ${version:+$version }build for $platform in $from"
  archive=crosstalk-${entry#*crosstalk-}
  say "Fetching $archive"
  fetch "$archive" progress
  if has sha256sum; then digest=$(sha256sum <"$stage/$archive"); else digest=$(shasum -a 256 <"$stage/$archive"); fi
  [ "${digest%% *}" = "${entry%% *}" ] || fail "Cannot trust $archive: its SHA-256 is not the one in checksums.txt; nothing was changed"
  tar -xzf "$stage/$archive" -C "$stage" || fail "Cannot unpack $archive; nothing was changed"
}

stage_checkout() {
  say 'Building from the checkout'
  sh "$checkout/scripts/bun.sh" scripts/build.ts --out "$stage" crosstalk 2>"$stage/build.log" || fail "Cannot build: $(cat "$stage/build.log")"
}

add_aliases() {
  for pair in $ALIASES; do
    name=${pair%:*} program=${pair#*:}
    if [ ! -e "$to/$name" ] && [ ! -L "$to/$name" ]; then
      ln -s "$program" "$to/$name" && say "Added $name as a name for $program"
    elif [ "$(readlink "$to/$name")" != "$program" ]; then
      say "Left $to/$name as it is: that name is taken"
    fi
  done
}

show_path_line() {
  case :$PATH: in *:"$to":* | *:"$to"/:*) return ;; esac
  say "$to is not on your PATH. Add this line to your shell's profile:"
  say "  export PATH='$(printf %s "$to" | sed "s/'/'\\\\''/g")':\"\$PATH\""
}

# Standard input may be this script, so the question goes to the terminal itself.
set_up() {
  if [ "$setup" = yes ]; then
    "$to/crosstalk" install --yes </dev/null || fail 'crosstalk is installed, but not all of its hooks are'
  elif [ "$setup" = ask ] && [ -t 1 ] && (: </dev/tty) 2>/dev/null; then
    say '"crosstalk install" wires your agents. This is its plan:'
    "$to/crosstalk" install </dev/tty || fail 'crosstalk is installed, but not all of its hooks are'
  else
    say 'Next: "crosstalk install" wires your agents. It shows its plan first.'
  fi
}

install_programs() {
  find_platform
  find_source
  if $is_dry_run; then
    say "Would install crosstalk and the names $NAMES for $platform from ${from:-the checkout $checkout} into $to"
    if $wants_aliases; then say 'Would add the names catalyst-comms and agentchute, where they are free'; fi
    if [ "$setup" = yes ]; then say 'Would run "crosstalk install"'; fi
    return
  fi

  # Beside the destination, so that each program arrives by rename, even over one that is running.
  stage=$(mkdir -p "$to" && mktemp -d "$to/.crosstalk.XXXXXX") || fail "Cannot write $to; choose another folder with --to"
  trap 'rm -rf "$stage"' EXIT
  trap 'exit 1' HUP INT TERM
  if [ -n "$checkout" ]; then stage_checkout; else stage_release; fi
  for name in crosstalk $NAMES; do
    [ ! -d "$to/$name" ] || fail "Cannot replace $to/$name: it is a folder; nothing was changed"
    [ "$name" = crosstalk ] || [ ! -s "$to/$name" ] || [ "$(readlink "$to/$name")" = crosstalk ] || mentions_us "$to/$name" ||
      fail "Cannot replace $to/$name: it is another program; move it aside, or choose another folder with --to"
  done
  [ -e "$stage/crosstalk" ] || fail "Cannot install $archive: it is an older release, which its own install.sh installs; nothing was changed"
  "$stage/crosstalk" --version >/dev/null </dev/null || fail 'Cannot run crosstalk on this machine; nothing was changed'
  for name in $NAMES; do ln -sf crosstalk "$stage/$name"; done
  trap '' HUP INT TERM
  for name in crosstalk $NAMES; do mv -f "$stage/$name" "$to/$name"; done
  rm -rf "$stage"
  trap - EXIT HUP INT TERM

  say "Installed $("$to/crosstalk" --version) in $to, with the names $NAMES"
  if $wants_aliases; then add_aliases; fi
  show_path_line
  set_up
}

remove() {
  if $is_dry_run; then say "Would remove $1"; else rm -f "$1" && say "Removed $1"; fi
}

uninstall_programs() {
  for pair in $ALIASES; do
    if [ "$(readlink "$to/${pair%:*}")" = "${pair#*:}" ]; then remove "$to/${pair%:*}"; fi
  done
  if is_ours "$to/crosstalk"; then "$to/crosstalk" uninstall --yes "--dry-run=$is_dry_run" </dev/null; fi
  for name in $NAMES crosstalk; do
    is_ours "$to/$name" || continue
    case $name in comms | watch-hooks) "$to/$name" uninstall "--dry-run=$is_dry_run" </dev/null ;; esac
    remove "$to/$name"
  done
  say "Messages are kept. Hooks left in a project's settings now do nothing."
}

read_flags "$@"
"$action"
}
