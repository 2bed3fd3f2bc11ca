#!/bin/sh
# Dumps each database to <database>/<time>-<identity>.dump in the working directory, and keeps $KEEP of each.
# The identity tells a database from a later one of the same name. pg_dump leaves out the settings of the database's
# role, so those go to .roles/<database>/<time>-<identity>.json. The ids of its restores go to
# .roles/<database>/restored, so that they are not carried out again if only the dumps survive.
set -eu
umask 077
# The cause of a failure is read from the messages of pg_dump and the server. An app can change its database's
# settings, and must choose neither the role that dumps it nor how the dump is written.
export LC_ALL=C PGOPTIONS='-c role=none -c lc_messages=C -c standard_conforming_strings=on -c search_path=pg_catalog
  -c statement_timeout=0'
errors=${TMPDIR:-/tmp}/errors
exec 9>>.lock
flock 9
rm -f .draft .draft-role

# A new pod's first connections can come before its NetworkPolicy does.
tries=0
until pg_isready --quiet --dbname=postgres || [ $((tries += 1)) -eq 10 ]; do sleep 2; done

ask() { # SQL [DATABASE]
  PGDATABASE=${2:-postgres} psql --no-psqlrc --quiet --tuples-only --no-align --field-separator=' ' --command="$1"
}

newest_first() {
  for file in "$1"/[0-9]*Z-*.dump; do [ ! -e "$file" ] || echo "$file"; done | sort -r
}

# Lists the dumps after the newest $2, oldest first. The last dump of each identity is never among them, or a successor
# would push out all that is left of a lost database.
removable() { # FOLDER KEEP
  count=0 seen=
  for file in $(newest_first "$1"); do
    count=$((count + 1))
    case $seen in
      *"${file##*-}"*) [ "$count" -le "$2" ] || echo "$file" ;;
      *) seen="$seen ${file##*-}" ;;
    esac
  done | sort
}

remove() { rm -f "$1" ".roles/${1%.dump}.json"; }
prune() { for old in $(removable "$1" "$KEEP"); do remove "$old"; done; }
kibibytes() { if [ -e "$1" ]; then du -k "$1" | cut -f 1; else echo 0; fi; }

# Whether the database has no table although its newest dump has one. Its dump would then hide that one.
is_emptied() {
  newest=$(newest_first "$folder" | head -n 1)
  [ -n "$newest" ] &&
    [ "$(ask "SELECT NOT EXISTS (SELECT FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
      AND oid >= 16384 AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = pg_class.tableoid AND deptype = 'e'))
      " "$name")" = t ] &&
    pg_restore --list "$newest" | grep -E '^[0-9]+; [0-9]+ [0-9]+ TABLE ' >/dev/null
}

# The time for a new dump's name. Names give the order of dumps, so it is after the newest even if the clock is behind.
next_time() {
  last=$(newest_first "$folder" | sed -n 's|.*/\([0-9]\{8\}\)T\([0-9]\{6\}\)Z-.*|\1 \2|p' | head -n 1)
  ask "SELECT to_char(greatest(now() AT TIME ZONE 'UTC', '${last:-19700101}'::timestamp + '1s'), 'YYYYMMDD\"T\"HH24MISS\"Z\"')"
}

draft_role() { mkdir -p ".roles/$folder" && printf '%s\n' "$1" >.draft-role && sync .draft-role; }
keep_role() { mv .draft-role ".roles/$1" && sync ".roles/$folder" .roles; }

dump() {
  settings=$(ask "SELECT to_json(setconfig) FROM pg_db_role_setting
    WHERE setdatabase = 0 AND setrole = (SELECT datdba FROM pg_database WHERE oid = $oid)") &&
    stamp=$(next_time) && new=$folder/$stamp-$identity && mkdir -p "$folder" || return
  if [ -n "$restored" ] && ! grep -qsxF "$restored" ".roles/$folder/restored"; then
    draft_role "$restored" && keep_role "$folder/restored" || return
  fi
  [ -z "$settings" ] || draft_role "$settings" || return
  PGDATABASE=$name pg_dump --format=custom --lock-wait-timeout=10min --file=.draft &&
    pg_restore --list .draft >/dev/null && sync .draft || return
  [ -z "$settings" ] || keep_role "$new.json" || return
  mv .draft "$new.dump" && sync "$folder" .
}

# Removes as many of this database's oldest dumps as the new one needs, or none if even all of them would be too few.
# The server reports its own full disk in the same words, so this first proves that the claim is what lacks the room.
make_room() {
  needed=$({ PGDATABASE=$name pg_dump --format=custom --lock-wait-timeout=10min || : >"$errors.unmeasured"; } | wc -c)
  ! rm "$errors.unmeasured" 2>/dev/null || return 1
  if head -c "$needed" /dev/urandom >.draft && sync .draft; then return 0; fi 2>/dev/null
  needed=$(((needed + 1023) / 1024)) room=$(kibibytes .draft) doomed=
  rm -f .draft
  for old in $(removable "$folder" 1); do
    doomed="$doomed $old" room=$((room + $(kibibytes "$old")))
    [ "$room" -ge "$needed" ] || continue
    for file in $doomed; do remove "$file"; done
    case "$crowded " in *" $folder "*) ;; *) crowded="$crowded $folder" ;; esac
    return 0
  done
  full=yes
  return 1
}

dump_with_retries() {
  tries=0
  until dump 2>"$errors"; do
    if [ $((tries += 1)) -eq 30 ]; then
      break
    elif grep -qE 'No space left on device|[Qq]uota exceeded' "$errors"; then
      make_room || break
    # pg_dump lists the tables before it locks them, and fails if the app drops one in between.
    elif ! grep -qE '(relation|schema) .* does not exist|could not open relation with|cache lookup failed|deadlock' "$errors"; then
      break
    fi
  done
  [ ! -e "$new.dump" ] || return 0
  cat "$errors" >&2
  return 1
}

# This comes first too, so that a lower `keep` makes room in a full claim.
for folder in *; do prune "$folder"; done

# A database that the operator took in place of another can have that one's OID, so its id is part of its identity.
databases=$(ask "SELECT oid,
    CASE WHEN datname ~ '^[A-Za-z0-9_][-A-Za-z0-9_.]*\$' THEN datname::text
      ELSE '+' || encode(convert_to(datname, 'UTF8'), 'hex') END,
    left(encode(sha256(convert_to((pg_control_system()).system_identifier || '/' || oid ||
      CASE WHEN mark ~ '\"replaces\":' THEN coalesce(substring(mark FROM '\"id\":\"([^\"]*)'), '') ELSE '' END,
      'UTF8')), 'hex'), 8),
    mark ~ '\"held\":true',
    (SELECT string_agg(id[1], ',') FROM regexp_matches(mark, '\"(restore-[a-z0-9]+)\"[],}]', 'g') AS id)
  FROM pg_database, coalesce(shobj_description((SELECT oid FROM pg_roles WHERE rolname = datname), 'pg_authid'), '') AS mark
  WHERE datallowconn AND datname !~ '^(template[01]|homelab-restore-[0-9a-f]{16})\$' ORDER BY datname")
failed='' full='' crowded=''
while read -r oid folder identity held restored; do
  new=.none
  if [ "$held" = t ]; then
    echo "$folder is not the current database, and its dump would hide the newer ones; see its PostgresDatabase" >&2
    failed="$failed $folder"
  elif ! name=$(ask "SELECT datname FROM pg_database WHERE oid = $oid" </dev/null); then
    failed="$failed $folder"
  elif [ -z "$name" ]; then
    echo "$folder has been dropped"
  elif is_emptied </dev/null; then
    echo "$folder has no tables, so its former dumps stay the newest"
  elif dump_with_retries </dev/null; then
    prune "$folder"
  else
    failed="$failed $folder"
  fi
  rm -f .draft .draft-role
done <<END
$databases
END
cure='raise backup.storage.size, or lower backup.keep'
[ -z "$full" ] || echo "the claim of dumps is full; $cure" >&2
[ -z "$failed" ] || { echo "not dumped:$failed" >&2; exit 1; }
[ -z "$crowded" ] || echo "The claim of dumps is full, so fewer than $KEEP are kept of$crowded; $cure" | tee "$TERMINATION_LOG"
