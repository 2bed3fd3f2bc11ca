-- Restores what names the dumped role or database: policies, privileges and settings. It runs as the app's role, and
-- puts this role and this database in place of the name in the setting homelab.source.
DO $body$
DECLARE
  source text := current_setting('homelab.source');
  dumped bytea := (SELECT decode(string_agg(line, '' ORDER BY n), 'base64') FROM pg_temp.statements);
  encoding text := substring(encode(dumped, 'escape') FROM '\nSET client_encoding = ''(\w+)''');
  token text;
  previous text;
  statement text := '';
  depth int := 0;
  setting text;
BEGIN
  -- A token is a quoted name, a string, a comment, a command for psql, a word, or any other character.
  FOR token IN SELECT (regexp_matches(convert_from(dumped, encoding),
    '(?:"[^"]*")+|''[^'']*''|--[^\n]*|\\[^\n]*|\w+|.', 'g'))[1]
  LOOP
    CONTINUE WHEN token ~ '^(--|\\)' OR (statement = '' AND token ~ '^\s');
    depth := depth + (token = '(')::int - (token = ')')::int;
    IF depth = 0 AND token IN (source, quote_ident(source)) THEN
      token := CASE
        WHEN previous = 'DATABASE' THEN quote_ident(current_database())
        WHEN previous IN ('TO', 'FROM', 'ROLE', ',') THEN quote_ident(current_user)
        ELSE token END;
    END IF;
    IF token !~ '^\s' THEN previous := token; END IF;
    statement := statement || token;
    CONTINUE WHEN token <> ';';

    IF statement ~ '^(CREATE POLICY|COMMENT ON) ' THEN
      -- Policies decide which rows the app sees, so none may be left out.
      EXECUTE statement;
    ELSIF statement ~ '^(GRANT|REVOKE|ALTER DEFAULT PRIVILEGES|ALTER ROLE|ALTER DATABASE \S+ (SET|CONNECTION LIMIT)) ' THEN
      BEGIN
        EXECUTE statement;
      EXCEPTION WHEN insufficient_privilege OR undefined_object OR invalid_parameter_value THEN
        INSERT INTO pg_temp.left_out VALUES (format('%s (%s)',
          replace(rtrim(statement, ';'), quote_ident(current_database()), quote_ident(current_user)), SQLERRM));
      END;
    END IF;
    statement := '';
    COMMIT;
  END LOOP;

  -- FROM CURRENT stores a list, such as a search path, as it is, where a string would become one item.
  FOR setting IN SELECT json_array_elements_text(
    (SELECT convert_from(decode(string_agg(line, '' ORDER BY n), 'base64'), 'UTF8')::json FROM pg_temp.settings))
  LOOP
    BEGIN
      PERFORM set_config(split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1), true);
      EXECUTE format('ALTER ROLE SESSION_USER SET %I FROM CURRENT', split_part(setting, '=', 1));
    EXCEPTION WHEN insufficient_privilege OR undefined_object OR invalid_parameter_value THEN
      INSERT INTO pg_temp.left_out VALUES (format('the role''s setting %s (%s)', setting, SQLERRM));
    END;
    COMMIT;
  END LOOP;

  -- "$user" in the search path meant the schema with the dumped role's name.
  IF source <> current_user AND EXISTS (SELECT FROM pg_namespace WHERE nspname = source) THEN
    setting := coalesce((
      SELECT substr(item, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) AS item
      WHERE item LIKE 'search\_path=%'
        AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = current_user))
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
      ORDER BY setrole DESC, setdatabase DESC LIMIT 1
    ), '"$user", public');
    IF strpos(setting, '"$user"') > 0 THEN
      PERFORM set_config('search_path', replace(setting, '"$user"', quote_ident(source)), true);
      EXECUTE format('ALTER ROLE SESSION_USER IN DATABASE %I SET search_path FROM CURRENT', current_database());
    END IF;
  END IF;
END $body$
