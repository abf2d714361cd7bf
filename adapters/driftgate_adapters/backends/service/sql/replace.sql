-- The functions that a restore uses. They last as long as its session.

-- Runs a statement that needs locks. A query that holds a lock while it waits for this session
-- would deadlock with it, and is cancelled. Any other is waited for, and named if time runs out.
CREATE FUNCTION pg_temp.run_locking(statement text, deadline timestamptz) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
    holders int[];
    holder int;
    patient bool := false;
BEGIN
    LOOP
        -- Autovacuum gives way only to a session that has waited for deadlock_timeout.
        PERFORM set_config(
            'lock_timeout', (250 + patient::int * setting::int)::text, true
        ) FROM pg_settings WHERE name = 'deadlock_timeout' AND holders IS NOT NULL;
        patient := NOT patient;
        BEGIN
            EXECUTE statement;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            holders := ARRAY(
                SELECT DISTINCT pid FROM pg_locks JOIN pg_database d ON d.oid = database
                WHERE granted AND datname = current_database() AND pid <> pg_backend_pid()
            );
        END;
        IF clock_timestamp() > deadline THEN
            PERFORM pg_stat_clear_snapshot();
            RAISE 'other sessions hold locks: %. End their transactions, or stop the service, and try again.',
            coalesce((
                SELECT string_agg(
                    format('pid %s (%s)', pid, concat_ws(', ', usename, nullif(application_name, ''), state)),
                    ', ' ORDER BY xact_start
                )
                FROM pg_stat_activity WHERE pid = ANY (holders)
                AND NOT pg_backend_pid() = ANY (pg_blocking_pids(pid))
            ), 'a prepared transaction, or queries that this role may not cancel');
        END IF;
        FOREACH holder IN ARRAY holders LOOP
            BEGIN
                PERFORM pg_cancel_backend(holder) WHERE pg_backend_pid() = ANY (pg_blocking_pids(holder));
            EXCEPTION WHEN insufficient_privilege THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
END $$;

-- Runs a statement about an owner or a grant. Returns why it couldn't, or NULL.
CREATE FUNCTION pg_temp.try(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN NULL;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_grant_operation OR invalid_schema_name THEN
    RETURN SQLERRM;
END $$;

CREATE TEMPORARY VIEW privileges AS
WITH objects AS MATERIALIZED (:objects)
SELECT kind, identity, column_name, owner, ARRAY(
    SELECT DISTINCT jsonb_build_array(
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type, is_grantable
    )
    FROM aclexplode(nullif(acl, '{}')) ORDER BY 1
) AS grants
FROM (
    SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, identity, '', relowner,
        coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
    FROM objects JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
    UNION ALL
    SELECT 'TABLE', identity, format('(%I)', attname), NULL, attacl
    FROM objects JOIN pg_attribute ON attrelid = objid
    WHERE classid = 'pg_class'::regclass AND type <> 'sequence' AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 'ROUTINE', identity, '', proowner, coalesce(proacl, acldefault('f', proowner))
    FROM objects JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
    UNION ALL
    SELECT 'TYPE', identity, '', typowner, coalesce(typacl, acldefault('T', typowner))
    FROM objects JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)
    UNION ALL
    SELECT 'SCHEMA', quote_ident(nspname), '', nspowner, coalesce(nspacl, acldefault('n', nspowner))
    FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL
    SELECT 'LARGE OBJECT', oid::text, '', lomowner, coalesce(lomacl, acldefault('L', lomowner))
    FROM pg_largeobject_metadata
) AS owned (kind, identity, column_name, owner, acl);

-- Gives each object the owner and grants that the one of its name has in earlier_privileges.
CREATE FUNCTION pg_temp.put_privileges_back() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    object record;
    item jsonb;
    for_columns bool;
BEGIN
    -- A table's sequences change owner with it, and can't before it.
    FOR object IN
        SELECT kind, identity, earlier.owner
        FROM pg_temp.earlier_privileges earlier JOIN pg_temp.privileges present USING (kind, identity, column_name)
        WHERE earlier.owner <> present.owner ORDER BY kind <> 'SCHEMA', kind = 'SEQUENCE'
    LOOP
        EXECUTE format('ALTER %s %s OWNER TO %s', object.kind, object.identity, object.owner::regrole);
    END LOOP;
    -- Revoking on a table revokes on its columns too.
    FOREACH for_columns IN ARRAY ARRAY[false, true] LOOP
        FOR object IN
            SELECT format('%s ON %s %s', column_name, kind, identity) AS target,
                earlier.grants AS wanted, present.grants AS given
            FROM pg_temp.earlier_privileges earlier JOIN pg_temp.privileges present USING (kind, identity, column_name)
            WHERE earlier.grants <> present.grants AND (column_name <> '') = for_columns
        LOOP
            FOREACH item IN ARRAY object.given LOOP
                CONTINUE WHEN item = ANY (object.wanted);
                EXECUTE format('REVOKE %s %s FROM %s CASCADE', item ->> 1, object.target, item ->> 0);
            END LOOP;
            FOREACH item IN ARRAY object.wanted LOOP
                EXECUTE format(
                    'GRANT %s %s TO %s %s', item ->> 1, object.target, item ->> 0,
                    CASE WHEN (item ->> 2)::bool THEN 'WITH GRANT OPTION' END
                );
            END LOOP;
        END LOOP;
    END LOOP;
END $$;
