-- The steps between the scan and a plan, when Python drives them. Groups go by number here.

-- One row per cell. Reads cells(<attrs>, label, _ff_n, ...). `wanted` lists the favorable values.
CREATE OR REPLACE TEMP MACRO _fair_census(cells, attrs, wanted) AS TABLE
SELECT *, list_contains(wanted_outcomes, outcome) AS favorable,
       dense_rank() OVER (ORDER BY _ff_group) - 1 AS "group"
FROM (SELECT *, _fair_outcome(label) AS outcome, _fair_outcomes(wanted) AS wanted_outcomes
      FROM _fair_grouped(cells, attrs));

-- One row per group, in order, with its ratio from a target table, however that spells the group.
CREATE OR REPLACE TEMP MACRO _fair_look_up(groups, targets, attrs) AS TABLE
WITH _ff_groups AS (SELECT _fair_fold(COLUMNS(attrs)) AS "\0", "group" FROM query_table(groups)),
_ff_targets AS (SELECT _fair_fold(COLUMNS(attrs)) AS "\0", ratio FROM query_table(targets))
SELECT "group", any_value(ratio) AS ratio, count(DISTINCT ratio) AS n_ratios
FROM (SELECT struct_pack(*COLUMNS(attrs)) AS keys, "group" FROM _ff_groups) AS g
LEFT JOIN (SELECT struct_pack(*COLUMNS(attrs)) AS keys, ratio FROM _ff_targets) AS t
    ON g.keys IS NOT DISTINCT FROM t.keys
GROUP BY "group"
ORDER BY "group";
