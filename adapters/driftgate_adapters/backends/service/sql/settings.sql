-- Whatever the server, database or role sets, values and definitions are printed the same way.
SET client_min_messages = error;
SET client_encoding = 'UTF8';
SET search_path = pg_catalog;
SET standard_conforming_strings = on;
SET quote_all_identifiers = off;
SET row_security = off;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, YMD';
SET IntervalStyle = postgres;
SET extra_float_digits = 3;
SET bytea_output = hex;
SET lc_monetary = 'C';
SET jit = off;
SELECT format('SET %s = 0', name) FROM pg_settings WHERE name IN (
    'statement_timeout', 'transaction_timeout',
    'idle_in_transaction_session_timeout', 'idle_session_timeout'
) \gexec
