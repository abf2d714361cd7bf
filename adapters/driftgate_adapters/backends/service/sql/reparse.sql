-- Returns a query as this server prints it once parsing it again changes nothing, or NULL if it
-- doesn't fit this database.
CREATE FUNCTION pg_temp.reparsed(definition text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    FOR pass IN 1..3 LOOP
        EXECUTE 'CREATE TEMPORARY VIEW driftgate_reparsed AS ' || definition;
        definition := pg_get_viewdef('pg_temp.driftgate_reparsed'::text::regclass);
        DROP VIEW pg_temp.driftgate_reparsed;
    END LOOP;
    RETURN definition;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
    RETURN NULL;
END $$;
