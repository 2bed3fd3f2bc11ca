#!/bin/sh
# Restores $FOLDER/$DUMP.dump into $PGDATABASE, which the app gets only if this succeeds. One transaction would hold a
# lock on every table and index, and a server has only so many.
set -eu
# The settings that are restored, such as a timeout or a read-only default, must not apply to the restore itself.
export LC_ALL=C PGOPTIONS="-c role=none -c statement_timeout=0 -c lock_timeout=0 -c default_transaction_read_only=off
  -c search_path=pg_catalog -c standard_conforming_strings=on -c homelab.source=$FOLDER"
work=${TMPDIR:-/tmp} file=$FOLDER/$DUMP.dump settings=.roles/$FOLDER/$DUMP.json
entry='^[0-9]+; [0-9]+ [0-9]+ '

# A new pod's first connections can come before its NetworkPolicy does.
tries=0
until pg_isready --quiet || [ $((tries += 1)) -eq 30 ]; do sleep 2; done

ask() { psql --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 "$@"; }
entries() { grep "$@" || [ $? -eq 1 ]; }
restore() { # LIST OPTION...
  list=$1 && shift
  pg_restore --use-list="$work/$list" --no-owner --no-tablespaces --no-subscriptions "$@" "$file"
}

pg_restore --create --list "$file" >"$work/listed"
# Each entry ends with its owner, for whom a semicolon now stands.
sed 's/ [^ ]*$/ ;/' "$work/listed" >"$work/all"
# These name the role or the database, whose names may be others now.
named="$entry(ACL|DEFAULT ACL|POLICY|DATABASE PROPERTIES|COMMENT .* POLICY) "
views="${entry}MATERIALIZED VIEW DATA "
entries -E "$named" "$work/all" >"$work/named"
entries -E "$views" "$work/all" >"$work/views"
# The operator has installed extensions, with their schemas and tables. They belong to the administrator, so the app's
# role can neither comment on them nor fill their tables.
ask --command="SELECT format(' SCHEMA - %s ;', nspname) FROM pg_namespace UNION ALL
  SELECT format(' %s %s %s ;', CASE relkind WHEN 'S' THEN 'SEQUENCE SET' ELSE 'TABLE DATA' END, nspname, relname)
  FROM pg_extension JOIN pg_class ON pg_class.oid = ANY (extconfig) JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE NOT has_table_privilege(pg_class.oid, CASE relkind WHEN 'S' THEN 'UPDATE' ELSE 'INSERT' END)" >"$work/made"
entries -F -f "$work/made" "$work/all" >"$work/skipped"
entries -vE "$named|$views|${entry}COMMENT - EXTENSION " "$work/all" | entries -vF -f "$work/made" >"$work/objects"

batches=
if pg_restore --help | grep -e --transaction-size >/dev/null; then batches=--transaction-size=100; fi
restore objects --dbname="$PGDATABASE" --exit-on-error ${batches:+"$batches"}

# The statements reach the server as data, because psql would run any backslash command in them.
restore named --create --file="$work/named.sql"
base64 <"$work/named.sql" >"$work/statements"
if [ -e "$settings" ]; then base64 <"$settings"; fi >"$work/settings"
ask --command='CREATE TEMP TABLE statements (n serial, line text); CREATE TEMP TABLE settings (n serial, line text);
    CREATE TEMP TABLE left_out (what text)' \
  --command="\\copy statements (line) FROM '$work/statements'" --command="\\copy settings (line) FROM '$work/settings'" \
  --command="$RESTORE_NAMED" --command='SELECT left(what, 200) FROM left_out LIMIT 10' >"$work/left-out"
restore skipped --data-only --file=- |
  sed -n '/^COPY /{h;n;/^\\\.$/!{x;s/^COPY \([^ ]*\).*/the rows that were added to \1, a table of an extension/p;};}' \
    >>"$work/left-out"

# Materialized views come last, because their rows depend on the policies and the settings.
restore views --dbname="$PGDATABASE" --exit-on-error --enable-row-security
ask --command=ANALYZE 2>/dev/null || true
tee "$TERMINATION_LOG" <"$work/left-out"
echo "restored $file"
