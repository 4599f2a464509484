-- The steps between the scan and a plan, when Python drives them. Groups go by number here.

-- One row per cell. Reads cells(<attrs>, label, _ff_n, ...). `wanted` lists the favorable values.
CREATE OR REPLACE TEMP MACRO _fair_census(cells, attrs, wanted) AS TABLE
SELECT *, list_contains(wanted_outcomes, outcome) AS favorable,
       dense_rank() OVER (ORDER BY _ff_group) - 1 AS "group"
FROM (SELECT *, _fair_outcome(label) AS outcome, _fair_outcomes(wanted) AS wanted_outcomes
      FROM _fair_grouped(cells, attrs));

-- One row per pair of a `group` and a `known` one that are the same, however each is spelled.
CREATE OR REPLACE TEMP MACRO _fair_look_up(groups, known, attrs) AS TABLE
WITH _ff_groups AS (SELECT _fair_fold(COLUMNS(attrs)) AS "\0", "group" FROM query_table(groups)),
_ff_known AS (SELECT _fair_fold(COLUMNS(attrs)) AS "\0", known FROM query_table(known))
SELECT "group", known
FROM (SELECT struct_pack(*COLUMNS(attrs)) AS keys, "group" FROM _ff_groups) AS g
JOIN (SELECT struct_pack(*COLUMNS(attrs)) AS keys, known FROM _ff_known) AS k
    ON g.keys IS NOT DISTINCT FROM k.keys
ORDER BY ALL;
