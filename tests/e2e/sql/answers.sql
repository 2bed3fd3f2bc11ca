-- What the app's role sees of awkward.sql, and the catalogs with its own name left out.
SELECT (TABLE orders), (TABLE own), (TABLE guarded), (TABLE copied), similarity('a', 'a'), lo_get(7), current_schemas(false);
SELECT name, setting FROM pg_settings WHERE source IN ('database', 'user', 'database user') AND name <> 'search_path' ORDER BY 1;
SELECT encoding, datcollate, datctype, datlocprovider, datconnlimit FROM pg_database WHERE datname = current_database();
SELECT extname, extnamespace::regnamespace FROM pg_extension ORDER BY 1;
SELECT policyname, roles = ARRAY[current_user], qual, obj_description((SELECT oid FROM pg_policy)) FROM pg_policies;
SELECT count(*), md5(string_agg(indexdef, '' ORDER BY indexdef)) FROM pg_indexes WHERE schemaname !~ '^pg_';
SELECT name, replace(acl::text, current_user, 'app') FROM (
  SELECT relname, relacl FROM pg_class WHERE oid >= 16384
  UNION ALL SELECT proname, proacl FROM pg_proc WHERE oid >= 16384
  UNION ALL SELECT 'default', defaclacl FROM pg_default_acl
) AS privileges (name, acl) WHERE acl IS NOT NULL ORDER BY 1;
