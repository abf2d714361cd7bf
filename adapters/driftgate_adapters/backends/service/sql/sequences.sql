-- Prints [name, next value, whether it cycles] for each sequence, or those in driftgate.names.
SELECT format(
    'SELECT json_build_array(%L, last_value::numeric + is_called::int * %s::numeric, %L::bool) FROM %1$s',
    identity, seqincrement, seqcycle
)
FROM (:objects) AS objects JOIN pg_sequence ON seqrelid = objid WHERE type = 'sequence'
AND coalesce((SELECT nullif(current_setting('driftgate.names', true), '')::jsonb) ? identity, true) \gexec
