-- What decision rules are fitted from, and the lottery that they draw on.

-- The scan. One row per distinct combination of `keys`, one of which is a narrow step of scores.
CREATE OR REPLACE TEMP MACRO _fair_histogram(tbl, keys) AS TABLE
SELECT COLUMNS(keys), count(*) AS _ff_n, min(score) AS lowest, max(score) AS highest,
       fsum(score) AS points
FROM query_table(tbl) GROUP BY ALL;

-- 64 bits that depend on the text alone. Unlike hash(), they stay the same from release to release.
CREATE OR REPLACE TEMP MACRO _fair_ticket(text) AS ('0x' || md5(text)[:16])::UBIGINT;
