-- The steps between the scan and a plan, when Python drives them. Groups go by number here.

-- The cells, each with its `group`. Reads cells(<attrs>, _ff_n, ...). `is_banded` has a flag for
-- each of the `attrs`: the number of a band is no value, so it is never one of `unknown`.
CREATE OR REPLACE TEMP MACRO _fair_numbered(cells, attrs, is_banded, unknown) AS TABLE
SELECT * EXCLUDE (_ff_words), dense_rank() OVER (ORDER BY _ff_group) - 1 AS "group",
       _fair_is_unknown(
           list_transform(_ff_words, lambda word, i: if(is_banded[i], 'band ' || word, word)), unknown
       ) AS is_unknown
FROM _fair_grouped(cells, attrs);

-- One row per pair of a `group` and a `known` one that are the same, however each is spelled.
CREATE OR REPLACE TEMP MACRO _fair_look_up(groups, stored, attrs) AS TABLE
SELECT "group", known
FROM (SELECT [UNPACK(_fair_fold(COLUMNS(attrs)))] AS words, "group" FROM query_table(groups))
JOIN (SELECT [UNPACK(_fair_fold(COLUMNS(attrs)))] AS words, known FROM query_table(stored))
USING (words) ORDER BY ALL;
