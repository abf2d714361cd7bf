-- A subquery: the objects that a dump creates on their own. It leaves out those that come with
-- the server, an extension or another object, such as a table's row type.
SELECT classid, objid, what.type, what.identity
FROM (
    SELECT tableoid, oid, relnamespace FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f')
    UNION ALL SELECT tableoid, oid, oid FROM pg_namespace WHERE nspname <> 'public'
    UNION ALL SELECT tableoid, oid, pronamespace FROM pg_proc
    UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type
    UNION ALL SELECT tableoid, oid, collnamespace FROM pg_collation
    UNION ALL SELECT tableoid, oid, connamespace FROM pg_conversion
    UNION ALL SELECT tableoid, oid, oprnamespace FROM pg_operator
    UNION ALL SELECT tableoid, oid, opcnamespace FROM pg_opclass
    UNION ALL SELECT tableoid, oid, opfnamespace FROM pg_opfamily
    UNION ALL SELECT tableoid, oid, stxnamespace FROM pg_statistic_ext
    UNION ALL SELECT tableoid, oid, cfgnamespace FROM pg_ts_config
    UNION ALL SELECT tableoid, oid, dictnamespace FROM pg_ts_dict
    UNION ALL SELECT tableoid, oid, prsnamespace FROM pg_ts_parser
    UNION ALL SELECT tableoid, oid, tmplnamespace FROM pg_ts_template
    UNION ALL SELECT tableoid, oid, 0 FROM pg_extension WHERE extname <> 'plpgsql'
    UNION ALL SELECT tableoid, oid, 0 FROM pg_am
    UNION ALL SELECT tableoid, oid, 0 FROM pg_cast
    UNION ALL SELECT tableoid, oid, 0 FROM pg_event_trigger
    UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_data_wrapper
    UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_server
    UNION ALL SELECT tableoid, oid, 0 FROM pg_language
    UNION ALL SELECT tableoid, oid, 0 FROM pg_publication
    UNION ALL SELECT tableoid, oid, 0 FROM pg_transform
) AS candidate (classid, objid, namespace), pg_identify_object(classid, objid, 0) what
-- Lower OIDs are the server's own.
WHERE objid >= 16384
AND namespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^(pg_|information_schema$)')
AND NOT EXISTS (
    SELECT FROM pg_depend d
    WHERE (d.classid, d.objid, d.objsubid) = (candidate.classid, candidate.objid, 0)
    AND (d.deptype = 'e' OR d.deptype = 'i' AND candidate.classid <> 'pg_class'::regclass)
)
