-- Keeps event triggers from firing in this session, if its role may. They would write to the
-- tables that are compared. Before PostgreSQL 17, those that are ENABLE ALWAYS still fire.
DO $$
DECLARE
    switch record;
BEGIN
    FOR switch IN
        SELECT name, value
        FROM (VALUES ('event_triggers', 'off'), ('session_replication_role', 'replica')) AS wanted (name, value)
        JOIN pg_settings USING (name) WHERE EXISTS (SELECT FROM pg_event_trigger)
    LOOP
        BEGIN
            PERFORM set_config(switch.name, switch.value, false);
        EXCEPTION WHEN insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END $$;
