#!/bin/sh
# Restores the newest dump in $FOLDER that has a table and whose name starts with $DUMP, whole or not at all.
set -eu

# A new pod's first connections can come before its NetworkPolicy does.
tries=0
until pg_isready --quiet || [ $((tries += 1)) -eq 30 ]; do sleep 2; done

found=
for file in $(printf '%s\n' "$FOLDER/${DUMP:-}"*.dump | sort -r); do
  [ -e "$file" ] || continue
  pg_restore --list "$file" >/tmp/all
  if grep -qE '^[0-9]+; [0-9]+ [0-9]+ TABLE ' /tmp/all; then found=$file && break; fi
done
[ -n "$found" ] || { echo "there is no dump $FOLDER/${DUMP:-}*.dump that holds a table" >&2; exit 1; }

empty=$(psql --no-psqlrc --tuples-only --no-align --command="$IS_EMPTY")
[ "$empty" = t ] || { echo "the database is no longer empty" >&2; exit 1; }
# An extension belongs to the administrator, so the app's role cannot comment on it.
grep -vE '^[0-9]+; 0 0 COMMENT - EXTENSION ' /tmp/all >/tmp/wanted
pg_restore --dbname="$PGDATABASE" --use-list=/tmp/wanted --single-transaction --no-owner --no-privileges \
  --no-tablespaces --no-subscriptions "$found"
psql --no-psqlrc --quiet --command=ANALYZE 2>/dev/null || true
echo "restored $found"
