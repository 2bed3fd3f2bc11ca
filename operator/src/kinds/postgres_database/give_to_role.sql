-- Hands the app's objects in this database to the role in the setting homelab.role. Before a role can be
-- dropped its objects must go to another, usually the superuser, and REASSIGN OWNED refuses to take from that.
DO $$
DECLARE
  former oid := (SELECT datdba FROM pg_database WHERE datname = current_database());
  item record;
BEGIN
  FOR item IN
    SELECT described.type, described.identity
    FROM (
      SELECT tableoid, oid FROM pg_namespace WHERE nspowner = former AND nspname !~ '^pg_'
      UNION ALL SELECT tableoid, oid FROM pg_class WHERE relowner = former AND relkind IN ('r', 'p', 'v', 'm', 'S', 'f')
      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE proowner = former
      UNION ALL SELECT tableoid, oid FROM pg_type WHERE typowner = former
      UNION ALL SELECT tableoid, oid FROM pg_collation WHERE collowner = former
      UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE stxowner = former
      UNION ALL SELECT tableoid, oid FROM pg_ts_config WHERE cfgowner = former
      UNION ALL SELECT tableoid, oid FROM pg_ts_dict WHERE dictowner = former
      UNION ALL SELECT tableoid, oid FROM pg_operator WHERE oprowner = former
      UNION ALL SELECT tableoid, oid FROM pg_conversion WHERE conowner = former
      UNION ALL SELECT tableoid, oid FROM pg_publication WHERE pubowner = former AND NOT puballtables
      UNION ALL SELECT 'pg_largeobject'::regclass, oid FROM pg_largeobject_metadata WHERE lomowner = former
    ) AS object, pg_identify_object(object.tableoid, object.oid, 0) AS described
    -- Lower OIDs are PostgreSQL's own, except that an app may number its large objects as it likes.
    WHERE (object.oid >= 16384 OR described.type = 'large object')
      AND coalesce(described.schema, '') !~ '^pg_'
      -- Parts of an extension stay; parts of another object, and a column's sequence, follow that object.
      AND NOT EXISTS (
        SELECT FROM pg_depend
        WHERE classid = object.tableoid AND objid = object.oid AND objsubid = 0
          AND (deptype IN ('e', 'i') OR (deptype = 'a' AND described.type = 'sequence'))
      )
  LOOP
    EXECUTE format('ALTER %s %s OWNER TO %I',
      CASE item.type WHEN 'statistics object' THEN 'statistics' WHEN 'aggregate' THEN 'routine' ELSE item.type END,
      item.identity, current_setting('homelab.role'));
  END LOOP;
END $$
