#!/bin/sh
# Dumps each database to <database>/<time>-<identity>.dump in the working directory, and keeps $KEEP of each.
# The identity tells a database from a later one of the same name.
set -eu
umask 077
exec 9>>.lock
flock 9

# A new pod's first connections can come before its NetworkPolicy does.
tries=0
until pg_isready --quiet --dbname=postgres || [ $((tries += 1)) -eq 10 ]; do sleep 2; done

ask() { psql --no-psqlrc --quiet --tuples-only --no-align --field-separator=' ' --dbname=postgres --command="$1"; }

dump() { # OID FOLDER IDENTITY
  name=$(ask "SELECT datname FROM pg_database WHERE oid = $1") && [ -n "$name" ] &&
    PGDATABASE=$name pg_dump --format=custom --lock-wait-timeout=10min --file=.draft &&
    pg_restore --list .draft >/dev/null && sync .draft &&
    mkdir -p "$2" && mv .draft "$2/$(date -u +%Y%m%dT%H%M%SZ)-$3.dump" && sync "$2" .
}

# The last dump of a former database stays, or an empty successor would push it out.
prune() {
  count=0 seen=
  for file in $(printf '%s\n' "$1"/[0-9]*Z-*.dump | sort -r); do
    count=$((count + 1))
    case $seen in
      *"${file##*-}"*) [ "$count" -le "$KEEP" ] || rm "$file" ;;
      *) seen="$seen ${file##*-}" ;;
    esac
  done
}

databases=$(ask "SELECT oid,
    CASE WHEN datname ~ '^[A-Za-z0-9_][-A-Za-z0-9_.]*\$' THEN datname::text
      ELSE '+' || encode(convert_to(datname, 'UTF8'), 'hex') END,
    left(encode(sha256(convert_to((pg_control_system()).system_identifier || '/' || oid, 'UTF8')), 'hex'), 8)
  FROM pg_database WHERE datallowconn AND datname NOT IN ('template0', 'template1') ORDER BY datname")
failed=
while read -r oid folder identity; do
  if dump "$oid" "$folder" "$identity" </dev/null; then prune "$folder"; else failed="$failed $folder"; fi
  rm -f .draft
done <<END
$databases
END
[ -z "$failed" ] || { echo "not dumped:$failed" >&2; exit 1; }
