#!/bin/sh
# Runs its arguments, which start Redis, once the data in the working directory is locked and whole.
# $DISCARD is the user's word to give up damaged data, and $ANNOTATE the command that sets it.
set -eu
trap 'exit 143' TERM INT
folder=appendonlydir
manifest=$folder/appendonly.aof.manifest

# The operator reports the message of an exit with this code as Stalled.
refuse() {
  echo "$1" >&2
  printf %s "$1" >"$TERMINATION_LOG"
  exit 78
}

# Takes the lock on a file descriptor. Redis inherits that, so the lock lasts exactly as long as it does.
lock() {
  # A pod that was deleted may take a moment to end.
  for _ in 1 2 3; do
    problem=$(flock -n "$1" 2>&1) && return
    [ -z "$problem" ] || { echo "warning: nothing keeps a second server out: $problem" >&2; return; }
    sleep 1
  done
  echo "another Redis server is running on this volume, and this one starts once that has stopped" >&2
  exit 75
}

# Returns only if the user has agreed to $2 for this very state of the files.
ask() {
  [ "${DISCARD:-}" != "$damage" ] || return 0
  refuse "$1. Nothing was changed. Restore the volume from a backup. Or, to $2: $ANNOTATE=$damage"
}

start_empty() {
  ask "$1" "start empty and keep these files in /data/damaged"
  mkdir -p damaged
  mv "$folder" "damaged/$damage"
}

manifest_is_whole() {
  [ -s "$manifest" ] && [ "$(tail -c 1 "$manifest" | tr '\n' x)" = x ] &&
    ! tr '\000' '?' <"$manifest" | grep -qvE '^(#.*|file [^ ?]+ seq [0-9]+ type [bih]( [a-z0-9 ]+)?)$'
}

# Without a manifest Redis would start empty. One base file and one increment can only belong together, while more are
# from a rewrite of which nothing says how far it got.
rebuild_manifest() {
  set -- "$folder"/appendonly.aof.*.base.* "$folder"/appendonly.aof.*.incr.aof
  # A first start that was cut short leaves at most a base file without keys.
  if [ ! -e "$manifest" ] && [ ! -e "$2" ] && { [ ! -e "$1" ] || [ "$(wc -c <"$1")" -le 96 ]; }; then return; fi
  if [ $# != 2 ] || [ ! -e "$1" ] || [ ! -e "$2" ]; then
    start_empty "Redis's manifest is missing or damaged, and the files do not show what it held"
    return
  fi
  for file in "${1##*/}" "${2##*/}"; do
    rest=${file#appendonly.aof.}
    case $rest in *.base.*) type=b ;; *) type=i ;; esac
    echo "file $file seq ${rest%%.*} type $type"
  done >"$manifest.new"
  [ ! -e "$manifest" ] || { mkdir -p damaged && cp "$manifest" "damaged/$damage.manifest"; }
  sync "$manifest.new"
  mv "$manifest.new" "$manifest"
  echo "Rebuilt Redis's manifest from the names of its files"
}

# What follows the last whole command in $last, with each zero as a line break.
remainder() { tail -c +$((whole + 1)) "$last" | tr '\000' '\n' | tr -d '\r'; }

# Whether commands follow the damage. If not, the remainder is one write or transaction that never finished.
has_later_commands() {
  if [ "$(remainder | head -n 3 | tr -d '\n')" = "*1\$5MULTI" ]; then
    remainder | grep -qax EXEC
  else
    remainder | tail -c +2 | grep -qaE '\*[0-9]+$'
  fi
}

cut_remainder() {
  copy=damaged/$damage.tail
  if ! { mkdir -p damaged && tail -c +$((whole + 1)) "$last" >"$copy" && sync "$copy" damaged; }; then
    rm -f "$copy"
    copy="no file, because the volume is full and it was all zeros"
    ! remainder | grep -qa . ||
      refuse "Redis's append-only file has a damaged end, and the volume has no room for a copy of it. Nothing was changed; raise persistence.size"
  fi
  truncate -s "$whole" "$last"
  echo "Cut $last off after byte $whole. What followed is in $copy"
}

check_files() {
  # redis-server is also the checker, when it is called by that name.
  tools=$(mktemp -d -p /dev/shm)
  ln -s "$(command -v redis-server)" "$tools/redis-check-aof"
  status=0
  report=$("$tools/redis-check-aof" "$manifest" 2>&1) || status=$?
  rm -r "$tools"
  # A checker that was killed has found nothing, and Redis checks what it loads.
  [ $status != 0 ] && [ $status -lt 128 ] || return 0
  last=$(sed -n 's/^file \([^ ]*\) .* type i.*/\1/p' "$manifest" | tail -n 1)
  whole=$(printf '%s\n' "$report" | sed -n "s/.*filename=$last, .*ok_up_to=\([0-9]*\), .*diff=[1-9].*/\1/p")
  last=$folder/$last
  if [ -z "$whole" ]; then
    printf '%s\n' "$report" >&2
    start_empty "Redis's files are damaged, incomplete or from a newer version, as its pod's log shows"
    return
  fi
  ! has_later_commands ||
    ask "Redis's append-only file is damaged at byte $whole, before its end" "go on without the writes from there on"
  cut_remainder
}

# The folder can be locked even on a full disk, but NFS shows only the lock of a file to other nodes.
exec 8<.
lock 8
if touch .lock 2>/dev/null; then
  exec 9>>.lock
  lock 9
fi
if [ -d "$folder" ]; then
  # These are halves of rewrites that a crash ended. Redis never removes them, and they can fill the volume.
  rm -f temp-rewriteaof-*.aof
  damage=d$(stat -c '%n %s %Y' "$folder"/appendonly.aof.* 2>/dev/null | md5sum | cut -c 1-8)
  # Redis moves the single file of a version before 7 into the folder by itself.
  [ -e appendonly.aof ] || manifest_is_whole || rebuild_manifest
  [ -e appendonly.aof ] || [ ! -e "$manifest" ] || check_files
fi
exec "$@"
