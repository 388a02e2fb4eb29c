-- The part of Postgres 14's catalog that clients read. A column is BOOL, INT, BIGINT or text.

CREATE TABLE pg_namespace (oid INT, nspname TEXT, nspowner INT DEFAULT 10, nspacl);
INSERT INTO pg_namespace (oid, nspname)
VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema');

CREATE TABLE pg_am (oid INT, amname TEXT, amtype TEXT);
INSERT INTO pg_am VALUES (403, 'btree', 'i');

CREATE TABLE pg_database (
  oid INT DEFAULT 1, datname TEXT, datdba INT DEFAULT 10, encoding INT DEFAULT 6,
  datcollate TEXT DEFAULT 'C', datctype TEXT DEFAULT 'C', datistemplate BOOL DEFAULT 0,
  datallowconn BOOL DEFAULT 1, datconnlimit INT DEFAULT -1, dattablespace INT DEFAULT 0, datacl);
INSERT INTO pg_database (datname) VALUES (current_database());

CREATE TABLE pg_roles (
  oid INT DEFAULT 10, rolname TEXT, rolsuper BOOL DEFAULT 0, rolinherit BOOL DEFAULT 1,
  rolcreaterole BOOL DEFAULT 0, rolcreatedb BOOL DEFAULT 0, rolcanlogin BOOL DEFAULT 1,
  rolreplication BOOL DEFAULT 0, rolbypassrls BOOL DEFAULT 0, rolconnlimit INT DEFAULT -1,
  rolvaliduntil);
INSERT INTO pg_roles (rolname) VALUES (current_user());

CREATE TABLE pg_settings (name TEXT, setting TEXT, unit TEXT);

CREATE TABLE pg_type (
  oid INT PRIMARY KEY, typname TEXT, typnamespace INT DEFAULT 11, typowner INT DEFAULT 10,
  typlen INT, typtype TEXT DEFAULT 'b', typcategory TEXT, typdelim TEXT DEFAULT ',',
  typrelid INT DEFAULT 0, typelem INT, typarray INT, typinput TEXT, typnotnull BOOL DEFAULT 0,
  typbasetype INT DEFAULT 0, typtypmod INT DEFAULT -1, typndims INT DEFAULT 0,
  typcollation INT DEFAULT 0, typisdefined BOOL DEFAULT 1, typdefault, typacl);

CREATE TABLE pg_class (
  oid INT PRIMARY KEY, relname TEXT, relnamespace INT DEFAULT 2200, reltype INT DEFAULT 0,
  reloftype INT DEFAULT 0, relowner INT DEFAULT 10, relam INT, reltablespace INT DEFAULT 0,
  relpages INT DEFAULT 0, reltuples INT DEFAULT -1, reltoastrelid INT DEFAULT 0, relhasindex BOOL,
  relpersistence TEXT DEFAULT 'p', relkind TEXT, relnatts INT, relchecks INT DEFAULT 0,
  relhasrules BOOL DEFAULT 0, relhastriggers BOOL DEFAULT 0, relhassubclass BOOL DEFAULT 0,
  relrowsecurity BOOL DEFAULT 0, relforcerowsecurity BOOL DEFAULT 0, relispopulated BOOL DEFAULT 1,
  relreplident TEXT DEFAULT 'd', relispartition BOOL DEFAULT 0, relacl, reloptions, relpartbound);

CREATE TABLE pg_attribute (
  attrelid INT, attname TEXT, atttypid INT, attstattarget INT DEFAULT -1, attlen INT, attnum INT,
  attndims INT DEFAULT 0, atttypmod INT, attstorage TEXT DEFAULT 'p',
  attcompression TEXT DEFAULT '', attnotnull BOOL DEFAULT 0, atthasdef BOOL DEFAULT 0,
  attidentity TEXT DEFAULT '', attgenerated TEXT DEFAULT '', attisdropped BOOL DEFAULT 0,
  attislocal BOOL DEFAULT 1, attinhcount INT DEFAULT 0, attcollation INT DEFAULT 0, attacl,
  attoptions, attfdwoptions, PRIMARY KEY (attrelid, attnum));

CREATE TABLE pg_index (
  indexrelid INT, indrelid INT, indnatts INT, indnkeyatts INT, indisunique BOOL DEFAULT 1,
  indisprimary BOOL DEFAULT 1, indisexclusion BOOL DEFAULT 0, indimmediate BOOL DEFAULT 1,
  indisclustered BOOL DEFAULT 0, indisvalid BOOL DEFAULT 1, indisreplident BOOL DEFAULT 0, indkey,
  indoption, indexprs, indpred);

CREATE TABLE pg_constraint (
  oid INT, conname TEXT, connamespace INT DEFAULT 2200, contype TEXT DEFAULT 'p',
  condeferrable BOOL DEFAULT 0, condeferred BOOL DEFAULT 0, convalidated BOOL DEFAULT 1,
  conrelid INT, conindid INT, conparentid INT DEFAULT 0, confrelid INT DEFAULT 0, confupdtype,
  confdeltype, confmatchtype, conkey, confkey);

CREATE TABLE pg_description (
  objoid INT PRIMARY KEY, classoid INT, objsubid INT DEFAULT 0, description TEXT);

-- Freshet has none of these.
CREATE TABLE pg_attrdef (oid, adrelid, adnum, adbin);
CREATE TABLE pg_auth_members (roleid, member);
CREATE TABLE pg_collation (oid, collname, collnamespace);
CREATE TABLE pg_depend (classid, objid, objsubid, refclassid, refobjid, refobjsubid, deptype);
CREATE TABLE pg_enum (oid, enumtypid, enumsortorder, enumlabel);
CREATE TABLE pg_extension (oid, extname, extnamespace, extversion);
CREATE TABLE pg_get_keywords (word, catcode);
CREATE TABLE pg_inherits (inhrelid, inhparent, inhseqno, inhdetachpending);
CREATE TABLE pg_matviews (schemaname, matviewname, matviewowner, definition);
CREATE TABLE pg_policy (oid, polname, polrelid, polcmd, polpermissive, polroles, polqual, polwithcheck);
CREATE TABLE pg_proc (
  oid, proname, pronamespace, proowner, prokind, prorettype, proretset, proargtypes, proargnames,
  proargmodes, proallargtypes);
CREATE TABLE pg_publication (oid, pubname, puballtables);
CREATE TABLE pg_publication_rel (oid, prpubid, prrelid);
CREATE TABLE pg_range (rngtypid, rngsubtype, rngmultitypid);
CREATE TABLE pg_rewrite (oid, rulename, ev_class, ev_enabled);
CREATE TABLE pg_stat_queries (
  query_id TEXT, state TEXT, rows_read BIGINT, rows_written BIGINT, lag_records BIGINT,
  input_watermark_ms BIGINT, output_watermark_ms BIGINT, oldest_work_ms BIGINT, state_bytes BIGINT,
  open_windows BIGINT, late_records BIGINT, bad_records BIGINT);
CREATE TABLE pg_stat_operators (
  query_id TEXT, stage INT, name TEXT, rows_in BIGINT, rows_out BIGINT, busy_us BIGINT,
  state_bytes BIGINT);
CREATE TABLE pg_statistic_ext (oid, stxrelid, stxname, stxnamespace, stxkind, stxstattarget);
CREATE TABLE pg_tablespace (oid, spcname);
CREATE TABLE pg_trigger (oid, tgrelid, tgname, tgenabled, tgisinternal);

CREATE VIEW pg_user AS SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM pg_roles;

CREATE VIEW pg_tables AS
SELECT 'public' AS schemaname, relname AS tablename, current_user() AS tableowner,
  relhasindex AS hasindexes
FROM pg_class WHERE relkind = 'r';

CREATE VIEW pg_views AS
SELECT 'public' AS schemaname, relname AS viewname, current_user() AS viewowner,
  pg_get_viewdef(oid) AS definition
FROM pg_class WHERE relkind = 'v';

-- information_schema

CREATE VIEW schemata AS
SELECT current_database() AS catalog_name, nspname AS schema_name, current_user() AS schema_owner
FROM pg_namespace;

CREATE VIEW tables AS
SELECT current_database() AS table_catalog, 'public' AS table_schema, relname AS table_name,
  iif(relkind = 'v', 'VIEW', 'BASE TABLE') AS table_type
FROM pg_class WHERE relkind <> 'i';

CREATE VIEW views AS
SELECT current_database() AS table_catalog, schemaname AS table_schema, viewname AS table_name,
  definition AS view_definition
FROM pg_views;

CREATE VIEW columns AS
SELECT current_database() AS table_catalog, 'public' AS table_schema, relname AS table_name,
  attname AS column_name, attnum AS ordinal_position, NULL AS column_default, 'YES' AS is_nullable,
  iif(typelem = 0, format_type(atttypid, NULL), 'ARRAY') AS data_type,
  NULL AS character_maximum_length,
  iif(atttypmod < 0, NULL, (atttypmod - 4) >> 16) AS numeric_precision,
  iif(atttypmod < 0, NULL, (atttypmod - 4) & 65535) AS numeric_scale,
  iif(typname IN ('time', 'timestamptz'), 3, NULL) AS datetime_precision,
  'pg_catalog' AS udt_schema, typname AS udt_name, 'NO' AS is_identity, 'NEVER' AS is_generated
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid JOIN pg_type ON pg_type.oid = atttypid;

CREATE VIEW table_constraints AS
SELECT current_database() AS constraint_catalog, 'public' AS constraint_schema,
  conname AS constraint_name, current_database() AS table_catalog, 'public' AS table_schema,
  relname AS table_name, 'PRIMARY KEY' AS constraint_type
FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid;

CREATE VIEW key_column_usage AS
SELECT current_database() AS constraint_catalog, 'public' AS constraint_schema,
  conname AS constraint_name, current_database() AS table_catalog, 'public' AS table_schema,
  relname AS table_name, attname AS column_name, part.key + 1 AS ordinal_position
FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid, json_each(conkey) AS part
JOIN pg_attribute ON attrelid = conrelid AND attnum = part.value;
