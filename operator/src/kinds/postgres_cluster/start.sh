#!/bin/sh
# Starts PostgreSQL on $PGDATA, with the administrator that the files in $ADMIN_SECRET name.
set -eu
trap 'exit 143' TERM INT

# The operator reports the message of an exit with this code as Stalled.
refuse() {
  echo "$1" >&2
  printf %s "$1" >"$TERMINATION_LOG"
  exit 78
}

# Takes the lock on a file descriptor, which the server and all its processes then inherit.
lock() {
  waited=0
  until problem=$(flock -n "$1" 2>&1); do
    [ -z "$problem" ] || { echo "warning: the volume is not locked against a second server: $problem" >&2; return; }
    busy='another PostgreSQL server is running on this volume, and this one waits until that has stopped'
    [ $((waited += 1)) -gt 1 ] || echo "$busy" >&2
    # The operator sees only a message that a container leaves as it exits. So it exits once, and then waits for good.
    if [ "$waited" -gt 3 ] && [ ! -e "$PGHOST/waited" ]; then
      : >"$PGHOST/waited"
      printf %s "$busy" >"$TERMINATION_LOG"
      exit 75
    fi
    sleep 1
  done
}

# postmaster.pid cannot keep out a server in another pod, which has process ids of its own. The folder can always be
# locked, even on a full disk, but NFS shows only the lock of a file to other nodes.
exec 8<"${PGDATA%/*}"
lock 8
if touch "$PGDATA.lock" 2>/dev/null; then
  exec 9>>"$PGDATA.lock"
  lock 9
fi

version=$(postgres -V)
version=${version#*PostgreSQL) }
major=${version%%[!0-9]*}

if [ ! -e "$PGDATA/PG_VERSION" ]; then
  if [ -e "$PGDATA" ] && ! rmdir "$PGDATA"; then
    refuse "$PGDATA holds files but no PG_VERSION, so it is not a whole database. Nothing was changed"
  fi
  # Made aside and then renamed, so that a first start that is cut short leaves no half-made database.
  draft=$PGDATA.homelab-init
  rm -rf "$draft"
  initdb --pgdata="$draft" --username=postgres --encoding=UTF8 --data-checksums --no-instructions \
    --auth-local=trust --auth-host=scram-sha-256
  echo 'host all all all scram-sha-256' >>"$draft/pg_hba.conf"
  sync "$draft/pg_hba.conf"
  mv "$draft" "$PGDATA"
  sync "${PGDATA%/*}"
fi

found=
read -r found <"$PGDATA/PG_VERSION" || true
if [ "$found" != "$major" ]; then
  refuse "the data is from PostgreSQL $found, but the image has $major. Nothing was changed; set an image of version $found"
fi

# A power cut can leave a lock file empty or full of zeros, and PostgreSQL then never starts.
for file in "$PGDATA/postmaster.pid" "$PGHOST"/.s.PGSQL.*.lock; do
  grep -qsE '^-?[0-9]+' "$file" || rm -f "$file"
done

# Applying an fsGroup opens the directory to the group, which PostgreSQL refuses.
chmod 0700 "$PGDATA"

# Single-user mode needs no login, so this works on kept data whose password is lost. The server reads the
# files itself, which keeps their text out of this shell, out of SQL syntax and out of the log.
printf '%s\n' "DO 'DECLARE
  admin text := pg_read_file(''$ADMIN_SECRET/username'');
BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = admin) THEN
    EXECUTE format(''CREATE ROLE %I'', admin);
  END IF;
  EXECUTE format(''ALTER ROLE %I SUPERUSER LOGIN PASSWORD %L'', admin, pg_read_file(''$ADMIN_SECRET/password''));
END'" | postgres --single -j -c exit_on_error=on -c log_error_verbosity=terse -c log_min_error_statement=panic \
  -c password_encryption=scram-sha-256 template1 >/dev/null

# An administrator's own, higher number stays.
connections=$(postgres -C max_connections)
[ "$connections" -gt "$MAX_CONNECTIONS" ] || connections=$MAX_CONNECTIONS
exec postgres -c 'listen_addresses=*' -c "unix_socket_directories=$PGHOST" \
  -c "max_connections=$connections" -c "superuser_reserved_connections=$RESERVED_CONNECTIONS"
