-- Prints [type, name, rows or bytes, hash] for each table, materialized view and large object,
-- or for those that the setting driftgate.names names.
-- The hash is a sum of each row's SHA-256, so order doesn't matter and duplicates don't cancel.
\set sum 'concat(sum((''x'' || left(hash, 16))::bit(64)::int8), '' '', sum((''x'' || right(hash, 16))::bit(64)::int8))'

SELECT format(
    $$SELECT json_build_array(%L, %L, count(*), %s) FROM (
        SELECT encode(sha256(convert_to(ROW(%s)::text, 'UTF8')), 'hex') AS hash
        FROM ONLY %2$s %5$s OFFSET 0
    ) AS hashes$$,
    CASE relkind WHEN 'm' THEN 'materialized view' ELSE 'table' END,
    c.oid::regclass,
    :'sum',
    (
        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v'
    ),
    condition
)
FROM (
    SELECT objid, '' FROM (:objects) AS objects WHERE classid = 'pg_class'::regclass
    -- An extension says which rows of its own tables are the user's.
    UNION ALL SELECT unnest(extconfig), unnest(extcondition) FROM pg_extension
) AS dumped (oid, condition) JOIN pg_class c USING (oid)
WHERE relkind IN ('r', 'm') AND relispopulated
AND coalesce((SELECT nullif(current_setting('driftgate.names', true), '')::jsonb) ? c.oid::regclass::text, true) \gexec

-- In pieces, since a large object can be larger than any value.
WITH RECURSIVE pieces (oid, start, size, hash) AS (
    SELECT oid, -1048576::int8, 1048576, NULL::text FROM pg_largeobject_metadata
    WHERE coalesce((SELECT nullif(current_setting('driftgate.names', true), '')::jsonb) ? oid::text, true)
    UNION ALL
    SELECT oid, start + size, length(piece),
        encode(sha256(oidsend(oid) || int8send(start + size) || piece), 'hex')
    FROM pieces, lo_get(oid, start + size, size) piece WHERE size = 1048576
)
SELECT json_build_array('large object', oid::text, sum(size), :sum)
FROM pieces WHERE start >= 0 GROUP BY oid;
