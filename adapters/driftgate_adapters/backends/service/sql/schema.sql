-- Prints [name, hash, definition] for each object, column, index, constraint, trigger and so on.
-- The hash covers what a restore keeps to the letter. The definition has the expressions, which
-- PostgreSQL may print differently once it has parsed them again, as SQL that can be run.
WITH objects AS MATERIALIZED (:objects),
relations AS MATERIALIZED (
    SELECT tableoid AS classid, *, EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) AS is_child
    FROM pg_class c
    WHERE (tableoid, oid) IN (SELECT classid, objid FROM objects)
    OR relkind = 'c' AND ('pg_type'::regclass::oid, reltype) IN (SELECT classid, objid FROM objects)
),
-- `expressions` are evaluated over `source`. With no source, they are a whole statement.
details (classid, objid, subid, attributes, expressions, source) AS (
    SELECT c.classid, c.oid, 0, jsonb_build_array(
        relkind, relkind = 'r' AND relpersistence = 'u', relispopulated,
        relrowsecurity, relforcerowsecurity, CASE WHEN relkind = 'r' THEN relreplident END,
        ARRAY(SELECT unnest(reloptions) ORDER BY 1), pg_get_expr(relpartbound, c.oid),
        ARRAY(SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
        -- A restore may put an inheriting table's columns in another order.
        ARRAY(
            SELECT attname FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND NOT is_child ORDER BY attnum
        ),
        partstrat,
        ARRAY(
            SELECT attname FROM unnest(partattrs::int2[]) WITH ORDINALITY AS key (number, place)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (c.oid, number) ORDER BY place
        ),
        seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle,
        (
            SELECT (pg_identify_object(refclassid, refobjid, refobjsubid)).identity FROM pg_depend d
            WHERE relkind = 'S' AND (d.classid, d.objid) = (c.classid, c.oid) AND refobjsubid > 0
        )
    ),
    CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) ELSE pg_get_expr(partexprs, c.oid) END,
    CASE WHEN relkind = 'p' THEN c.oid::regclass::text END
    FROM relations c
    LEFT JOIN pg_partitioned_table ON partrelid = c.oid LEFT JOIN pg_sequence ON seqrelid = c.oid

    UNION ALL
    SELECT c.classid, c.oid, attnum, jsonb_build_array(
        format_type(atttypid, atttypmod), attnotnull, attgenerated, attcollation::regcollation,
        CASE WHEN NOT relispartition THEN attidentity END
    ), pg_get_expr(adbin, adrelid), c.oid::regclass::text
    FROM relations c JOIN pg_attribute ON attrelid = c.oid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S'

    UNION ALL
    SELECT c.classid, indexrelid, 0, jsonb_build_array(
        indrelid::regclass, amname, indisunique, indnkeyatts, indoption::text, indisreplident,
        to_jsonb(i) @> '{"indnullsnotdistinct": true}', ARRAY(SELECT unnest(own.reloptions) ORDER BY 1),
        ARRAY(
            SELECT jsonb_build_array(attname, opcname, collation_id::regcollation)
            FROM unnest(indkey::int2[], indclass::oid[], indcollation::oid[])
                WITH ORDINALITY AS key (number, class_id, collation_id, place)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number)
            LEFT JOIN pg_opclass ON pg_opclass.oid = class_id ORDER BY place
        ),
        indpred IS NULL
    ),
    nullif(concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)), ''),
    indrelid::regclass::text
    FROM relations c JOIN pg_index i ON indrelid = c.oid
    JOIN pg_class own ON own.oid = indexrelid JOIN pg_am ON pg_am.oid = own.relam
    -- What a failed CREATE INDEX CONCURRENTLY leaves isn't dumped.
    WHERE indisready AND (indisvalid OR c.relkind = 'p')

    UNION ALL
    SELECT k.tableoid, k.oid, 0, jsonb_build_array(
        contype, convalidated, condeferrable, condeferred, contype = 'c' AND connoinherit,
        conexclop::regoperator[], CASE WHEN contype IN ('p', 'u', 'f') THEN pg_get_constraintdef(k.oid) END
    ), pg_get_expr(conbin, conrelid),
    coalesce(c.oid::regclass::text, format('(SELECT NULL::%s AS value) AS domain', t.typbasetype::regtype))
    FROM pg_constraint k LEFT JOIN relations c ON c.oid = conrelid
    LEFT JOIN pg_type t ON t.oid = contypid AND (t.tableoid, t.oid) IN (SELECT classid, objid FROM objects)
    -- Inherited checks and foreign keys are made anew from the parent's, under any name.
    WHERE coalesce(c.oid, t.oid) IS NOT NULL
    AND (contype IN ('p', 'u', 'x') OR contype IN ('c', 'f') AND conislocal AND conparentid = 0)

    UNION ALL
    SELECT t.tableoid, t.oid, 0,
    jsonb_build_array(tgenabled, regexp_replace(definition, ' WHEN \(.*\) EXECUTE ', ' ')),
    substring(definition FROM ' WHEN \((.*)\) EXECUTE '), format('%1$s old, %1$s new', tgrelid::regclass)
    FROM relations c JOIN pg_trigger t ON tgrelid = c.oid, pg_get_triggerdef(t.oid) definition
    WHERE NOT tgisinternal AND tgparentid = 0

    UNION ALL
    SELECT p.tableoid, p.oid, 0, jsonb_build_array(
        polcmd, polpermissive, polqual IS NULL, ARRAY(SELECT unnest(polroles)::regrole::text COLLATE "C" ORDER BY 1)
    ),
    nullif(concat_ws(', ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)), ''),
    polrelid::regclass::text
    FROM relations c JOIN pg_policy p ON polrelid = c.oid

    UNION ALL
    SELECT r.tableoid, r.oid, 0, jsonb_build_array(ev_enabled),
    regexp_replace(pg_get_ruledef(r.oid), '^CREATE', 'CREATE OR REPLACE'), NULL
    FROM relations c JOIN pg_rewrite r ON ev_class = c.oid WHERE rulename <> '_RETURN'

    UNION ALL
    SELECT classid, objid, 0, jsonb_build_array(
        lanname, prosrc, probin, proargnames, provolatile, proparallel, proisstrict, prosecdef, proconfig,
        pg_get_function_result(objid), aggtransfn::regprocedure, aggfinalfn::regprocedure, agginitval
    ), CASE WHEN prosrc = '' OR pronargdefaults > 0 THEN pg_get_functiondef(objid) END, NULL
    FROM objects JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
    JOIN pg_language ON pg_language.oid = prolang LEFT JOIN pg_aggregate ON aggfnoid = objid

    UNION ALL
    SELECT classid, objid, 0, jsonb_build_array(
        typtype, typnotnull, format_type(typbasetype, typtypmod), typcollation::regcollation,
        ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = objid ORDER BY enumsortorder),
        (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = objid)
    ), pg_get_expr(typdefaultbin, 0), '(SELECT) AS domain'
    FROM objects JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)

    UNION ALL
    SELECT classid, objid, 0, '[]', NULL, NULL FROM objects
    WHERE classid NOT IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
)
SELECT json_build_array(
    what.type || ' ' || what.identity,
    left(encode(sha256(convert_to(jsonb_build_array(
        attributes,
        -- A restore keeps a schema or extension that is there already, with its comment.
        CASE WHEN what.type NOT IN ('schema', 'extension') THEN description END
    )::text, 'UTF8')), 'hex'), 32),
    CASE
        WHEN expressions IS NULL THEN ''
        WHEN source IS NULL THEN expressions
        ELSE format('SELECT ROW(%s)::text AS value FROM %s', expressions, source)
    END
)
FROM details CROSS JOIN pg_identify_object(classid, objid, subid) what
LEFT JOIN pg_description ON (classoid, objoid, objsubid) = (classid, objid, subid)
WHERE what.identity IS NOT NULL;
