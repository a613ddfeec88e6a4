"""The queries that tell what a PostgreSQL database defines beside its rows, and whether that has changed."""

OUR_TRIGGER = "trialscope_capture"
"""The name of our trigger, of its schema and of its channel."""
RELATION_NAME = """
CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END
"""
USERS_RELATIONS = """
pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname !~ '^(pg_|information_schema$)'
"""
WRITERS = "SELECT count(*) || ':' || sum(xmin::text::bigint) FROM"
"""A row carries the transaction that wrote it, so this differs after any write to the table named next."""

_FIRST_USERS_OID = 16384
_THIS_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())"
_RARE_CATALOGS = (
    *("pg_cast", "pg_collation", "pg_conversion", "pg_default_acl", "pg_event_trigger", "pg_language"),
    *("pg_foreign_data_wrapper", "pg_foreign_server", "pg_opclass", "pg_operator", "pg_publication"),
    *("pg_publication_rel", "pg_statistic_ext", "pg_ts_config", "pg_ts_dict"),
)
"""Their objects are compared as the catalog's own row."""
_STAMPED = {
    **dict.fromkeys(("pg_class", "pg_trigger", "pg_constraint", "pg_rewrite", "pg_attrdef"), "oid"),
    **dict.fromkeys(("pg_policy", "pg_enum", "pg_proc", "pg_type", "pg_extension", *_RARE_CATALOGS), "oid"),
    "pg_attribute": "attrelid",
    "pg_description": "objoid",
    "pg_index": "indexrelid",
    "pg_inherits": "inhrelid",
    "pg_sequence": "seqrelid",
}
_CONTENT = """
CASE WHEN pg_has_role(lomowner, 'USAGE') OR EXISTS (
    SELECT FROM aclexplode(lomacl) WHERE privilege_type = 'SELECT'
    AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))
THEN 'md5 ' || md5(lo_get(oid)) ELSE 'unreadable' END
"""


def schema_stamp(sees_large_objects: bool) -> str:
    """A query whose answer differs after any change to what `DEFINITIONS` reads, even one taken back.

    A role that may not read `pg_largeobject` has to read every large object instead.
    """
    parts = [f"{WRITERS} {name} WHERE {column} >= {_FIRST_USERS_OID}" for name, column in _STAMPED.items()]
    parts += [f"{WRITERS} pg_namespace", f"{WRITERS} pg_largeobject_metadata"]
    parts += [f"{WRITERS} pg_database WHERE datname = current_database()"]
    parts += [f"{WRITERS} pg_db_role_setting WHERE setdatabase = {_THIS_DATABASE}"]
    parts += [
        f"{WRITERS} pg_largeobject"
        if sees_large_objects
        else f"SELECT string_agg({_CONTENT}, ' ' ORDER BY oid) FROM pg_largeobject_metadata"
    ]
    return "SELECT " + ", ".join(f"({part})" for part in parts)


def _own(catalog: str, alias: str) -> str:
    """The condition that an object is the user's, and not a part of an extension or of another object."""
    return f"""{alias}.oid >= {_FIRST_USERS_OID} AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = '{catalog}'::regclass AND objid = {alias}.oid AND objsubid = 0
        AND deptype IN ('e', 'i'))"""


def _grants(kind: str, owner: str, acl: str) -> str:
    """An object that nobody has granted anything on has no list, which stands for the default one."""
    listed = f'unnest(coalesce({acl}, acldefault(({kind})::"char", {owner}))::text[]) item'
    granted = f"(SELECT string_agg(item, ', ' ORDER BY item) FROM {listed})"
    return f"concat_ws(', ', 'OWNER ' || {owner}::regrole, {granted})"


def _column_grants(relation: str) -> str:
    return f"""(SELECT string_agg(format('(%I) %s', attname, item), ', ' ORDER BY attname, item)
        FROM pg_attribute, unnest(attacl::text[]) item WHERE attrelid = {relation} AND NOT attisdropped)"""


def _columns(relation: str) -> str:
    return f"""(SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
        'COLLATE ' || nullif(nullif(attcollation, 0), 100)::regcollation,
        CASE WHEN attnotnull THEN 'NOT NULL' END,
        CASE attidentity WHEN 'a' THEN 'ALWAYS IDENTITY' WHEN 'd' THEN 'IDENTITY' END,
        'DEFAULT ' || pg_get_expr(adbin, adrelid)), ', ' ORDER BY attnum)
     FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
     WHERE attrelid = {relation} AND attnum > 0 AND NOT attisdropped)"""


def _constraints(condition: str) -> str:
    return f"""(SELECT string_agg(text, ', ' ORDER BY text)
     FROM pg_constraint k, pg_get_constraintdef(k.oid) text
     WHERE {condition} AND contype NOT IN ('n', 't'))"""


SEQUENCES = f"""
SELECT {RELATION_NAME} AS name, n.oid AS schema, s.*, (
    SELECT {RELATION_NAME} FROM {USERS_RELATIONS} JOIN pg_depend ON refobjid = c.oid
    WHERE classid = 'pg_class'::regclass AND objid = seqrelid AND deptype IN ('a', 'i')
    AND refclassid = 'pg_class'::regclass LIMIT 1) AS owner, format('%I.%I', nspname, relname) AS sql
FROM {USERS_RELATIONS} JOIN pg_sequence s ON seqrelid = c.oid
"""
_RARE = " UNION ALL ".join(
    f"""SELECT 'objects', pg_describe_object(tableoid, oid, 0), '', (to_jsonb(o) - 'oid')::text, NULL
    FROM {catalog} o WHERE {_own(catalog, "o")}"""
    for catalog in _RARE_CATALOGS
)
# Each row is a `Definition`: its kind, name, table and text, and the object that it is a part of.
DEFINITIONS = f"""
WITH relation AS (
    SELECT c.*, {RELATION_NAME} AS name,
        CASE WHEN relkind IN ('v', 'm') THEN 'views' WHEN relkind = 'S' THEN 'sequences'
             WHEN relkind IN ('i', 'I') THEN 'indexes' ELSE 'tables' END AS kind
    FROM {USERS_RELATIONS}),
schema AS (SELECT * FROM pg_namespace WHERE nspname !~ '^(pg_|(information_schema|{OUR_TRIGGER})$)'),
function AS (
    SELECT p.*, p.oid::regprocedure::text AS name FROM pg_proc p JOIN schema s ON s.oid = pronamespace
    WHERE {_own("pg_proc", "p")}),
type AS (
    SELECT t.*, t.oid::regtype::text AS name FROM pg_type t JOIN schema s ON s.oid = typnamespace
    WHERE {_own("pg_type", "t")})
SELECT 'tables', name, name, concat_ws(', ', {_columns("r.oid")}, {_constraints("conrelid = r.oid")},
    pg_get_expr(relpartbound, oid), CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END,
    (SELECT 'INHERITS ' || string_agg(inhparent::regclass::text, ' ' ORDER BY inhseqno)
     FROM pg_inherits WHERE inhrelid = r.oid),
    'WITH ' || nullif(array_to_string(reloptions, ' '), ''),
    CASE WHEN relrowsecurity THEN 'ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCED' END,
    (SELECT 'FOREIGN KEYS DISABLED' FROM pg_trigger
     WHERE tgrelid = r.oid AND tgenabled = 'D' AND tgisinternal AND tgconstraint <> 0 LIMIT 1),
    (SELECT string_agg(concat_ws(' ', 'POLICY', policyname, permissive, cmd, roles::text, 'USING ' || qual,
        'WITH CHECK ' || with_check), ', ' ORDER BY policyname)
     FROM pg_policies WHERE tablename = relname AND schemaname = (
         SELECT nspname FROM pg_namespace WHERE oid = relnamespace))), NULL::text[]
FROM relation r WHERE relkind IN ('r', 'p', 'f')
UNION ALL SELECT 'views', name, name,
    pg_get_viewdef(oid) || coalesce(' WITH ' || nullif(array_to_string(reloptions, ' '), ''), ''), NULL
FROM relation WHERE kind = 'views'
UNION ALL SELECT 'indexes', i.name, t.name, pg_get_indexdef(i.oid), NULL
FROM pg_index JOIN relation i ON i.oid = indexrelid JOIN relation t ON t.oid = indrelid
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.oid AND conrelid = t.oid)
UNION ALL SELECT 'triggers', t.name || '.' || tgname, t.name, pg_get_triggerdef(g.oid)
    || CASE tgenabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' REPLICA' ELSE '' END, NULL
FROM pg_trigger g JOIN relation t ON t.oid = tgrelid WHERE NOT tgisinternal AND tgname <> '{OUR_TRIGGER}'
UNION ALL SELECT 'rules', t.name || '.' || rulename, t.name, pg_get_ruledef(w.oid)
    || CASE ev_enabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' REPLICA' ELSE '' END, NULL
FROM pg_rewrite w JOIN relation t ON t.oid = ev_class WHERE rulename <> '_RETURN'
UNION ALL SELECT 'sequences', name, coalesce(owner, ''),
    format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s', seqtypid::regtype, seqincrement,
           seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END),
    CASE WHEN owner IS NOT NULL THEN ARRAY['sequences', name] END
FROM ({SEQUENCES}) s
UNION ALL SELECT 'functions', name, '', CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) ELSE (
    SELECT (to_jsonb(a) - 'aggfnoid')::text FROM pg_aggregate a WHERE aggfnoid = f.oid) END, NULL
FROM function f
UNION ALL SELECT 'types', name, '', CASE typtype
    WHEN 'e' THEN format('ENUM (%s)', (
        SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
        FROM pg_enum WHERE enumtypid = t.oid))
    WHEN 'c' THEN format('(%s)', {_columns("typrelid")})
    WHEN 'd' THEN concat_ws(' ', 'DOMAIN', format_type(typbasetype, typtypmod), 'DEFAULT ' || typdefault,
                            CASE WHEN typnotnull THEN 'NOT NULL' END, {_constraints("contypid = t.oid")})
    WHEN 'r' THEN (SELECT 'RANGE OF ' || rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid)
    ELSE concat_ws(' ', typinput, typoutput) END, NULL
FROM type t
UNION ALL SELECT 'schemas', nspname::text, '', 'SCHEMA', NULL FROM schema
UNION ALL SELECT 'extensions', extname::text, '', 'VERSION ' || extversion, NULL FROM pg_extension
UNION ALL SELECT 'large_objects', oid::text, '', {_CONTENT}, NULL FROM pg_largeobject_metadata
UNION ALL SELECT 'settings', concat_ws(' for ', split_part(item, '=', 1), nullif(setrole, 0)::regrole),
    '', item, NULL
FROM pg_db_role_setting, unnest(setconfig) item WHERE setdatabase = {_THIS_DATABASE}
UNION ALL SELECT 'comments', pg_describe_object(classoid, objoid, objsubid), coalesce(name, ''), description,
    CASE WHEN name IS NOT NULL THEN ARRAY[kind, name] END
FROM pg_description LEFT JOIN relation r ON classoid = 'pg_class'::regclass AND r.oid = objoid
WHERE objoid >= {_FIRST_USERS_OID} AND classoid <> 'pg_extension'::regclass AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid, deptype) = (classoid, objoid, 'e'))
UNION ALL SELECT 'grants', name, name, concat_ws(', ',
    {_grants("CASE relkind WHEN 'S' THEN 's' ELSE 'r' END", "relowner", "relacl")},
    {_column_grants("r.oid")}), ARRAY[kind, name]
FROM relation r WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
UNION ALL SELECT 'grants', name, '', {_grants("'f'", "proowner", "proacl")}, ARRAY['functions', name]
FROM function
UNION ALL SELECT 'grants', 'type ' || name, '', {_grants("'T'", "typowner", "typacl")}, ARRAY['types', name]
FROM type
UNION ALL SELECT 'grants', 'schema ' || nspname, '', {_grants("'n'", "nspowner", "nspacl")},
    ARRAY['schemas', nspname::text]
FROM schema
UNION ALL SELECT 'grants', 'large object ' || oid, '', {_grants("'L'", "lomowner", "lomacl")},
    ARRAY['large_objects', oid::text]
FROM pg_largeobject_metadata
UNION ALL SELECT 'grants', 'this database', '', {_grants("'d'", "datdba", "datacl")}, NULL
FROM pg_database WHERE datname = current_database()
UNION ALL {_RARE}
"""
