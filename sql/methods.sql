-- What the resampling methods and `reweigh` do to each subgroup, from the counts alone.
-- Every macro reads a plan (see _fair_targets, with groups by number) and gives one row per group.

-- A plan with the whole table's ratio as its target. `_ff_gap` is how many favorable rows a group
-- lacks, at its present size, to have the table's rate: round(N_group * N_label / N) less its own.
CREATE OR REPLACE TEMP MACRO _fair_gaps(plan) AS TABLE
WITH _ff_totals AS (
    SELECT sum(n_favorable) AS p, sum(n_favorable + n_unfavorable) AS n FROM query_table(plan)
)
SELECT "group", n_favorable, n_unfavorable, imbalance_ratio, p / (n - p) AS target_ratio,
       ((2 * p * (n_favorable + n_unfavorable) + n) // (2 * n) - n_favorable)::BIGINT AS _ff_gap
FROM query_table(plan), _ff_totals;

-- "undersample": where the plan would add rows of one label, rows of the other go. One is kept.
-- The nudge keeps a quotient that should be whole from falling just short.
CREATE OR REPLACE TEMP MACRO _fair_shrunk(plan) AS TABLE
SELECT * REPLACE (0::BIGINT AS add_favorable, 0::BIGINT AS add_unfavorable),
       if(add_unfavorable = 0, 0, n_favorable
           - greatest(1, floor(n_unfavorable * target_ratio * (1 + 1e-14))))::BIGINT
           AS drop_favorable,
       if(add_favorable = 0, 0, n_unfavorable
           - greatest(1, floor(n_favorable / target_ratio * (1 + 1e-14))))::BIGINT
           AS drop_unfavorable
FROM query_table(plan) ORDER BY "group";

-- "uniform" and "preferential": each group keeps its size, and takes the table's rate.
CREATE OR REPLACE TEMP MACRO _fair_independent(plan) AS TABLE
WITH _ff_noted AS (
    SELECT *, CASE WHEN _ff_gap > 0 AND n_favorable = 0 THEN 'left alone: no favorable rows'
                   WHEN _ff_gap < 0 AND n_unfavorable = 0 THEN 'left alone: no unfavorable rows'
              END AS note
    FROM _fair_gaps(plan)
)
SELECT * EXCLUDE (_ff_gap, note),
       if(note IS NULL, greatest(0, _ff_gap), 0) AS add_favorable,
       if(note IS NULL, greatest(0, -_ff_gap), 0) AS add_unfavorable,
       false AS is_reference, note,
       add_unfavorable AS drop_favorable, add_favorable AS drop_unfavorable
FROM _ff_noted ORDER BY "group";

-- "massage": the same sizes, reached by giving rows the other label.
CREATE OR REPLACE TEMP MACRO _fair_relabeled(plan) AS TABLE
SELECT * EXCLUDE (_ff_gap), 0::BIGINT AS add_favorable, 0::BIGINT AS add_unfavorable,
       false AS is_reference, NULL::VARCHAR AS note,
       greatest(0, -_ff_gap) AS relabel_favorable, greatest(0, _ff_gap) AS relabel_unfavorable
FROM _fair_gaps(plan) ORDER BY "group";

-- "fair-smote": every subgroup grows to the size of the largest.
CREATE OR REPLACE TEMP MACRO _fair_largest(plan) AS TABLE
WITH _ff_sized AS (
    SELECT * EXCLUDE (note), max(greatest(n_favorable, n_unfavorable)) OVER () AS size,
           CASE WHEN n_favorable < least(2, size) THEN 'left alone: fewer than 2 favorable rows'
                WHEN n_unfavorable < least(2, size) THEN 'left alone: fewer than 2 unfavorable rows'
           END AS note
    FROM query_table(plan)
)
SELECT "group", n_favorable, n_unfavorable, imbalance_ratio, 1::DOUBLE AS target_ratio,
       if(note IS NULL, size - n_favorable, 0) AS add_favorable,
       if(note IS NULL, size - n_unfavorable, 0) AS add_unfavorable,
       false AS is_reference, note
FROM _ff_sized ORDER BY "group";

-- The factor on the weight of each of a group's two subgroups. The plan comes with p and u, those
-- subgroups' weights, and `is_unknown`. `rule` is 'independence', 'class' or 'equal_size'; with any
-- other, the subgroup that the plan would grow is weighted up to the target ratio exactly.
CREATE OR REPLACE TEMP MACRO _fair_weights(plan, rule) AS TABLE
WITH _ff_counts AS (
    SELECT * REPLACE (nullif(p, 0) AS p, nullif(u, 0) AS u), p + u AS size,
           rule = 'independence' AND is_unknown AS is_out,
           sum(p) FILTER (NOT is_out) OVER () AS all_p, sum(u) FILTER (NOT is_out) OVER () AS all_u,
           sum(size) FILTER (NOT is_out) OVER () AS total
    FROM query_table(plan)
)
SELECT "group",
       CASE rule WHEN 'independence' THEN if(is_out, 1, size * all_p / (total * p))
                 WHEN 'class' THEN total / (2 * all_p)
                 WHEN 'equal_size' THEN (n_favorable + add_favorable) / nullif(n_favorable, 0)
                 ELSE if(add_favorable > 0, target_ratio * u / p, 1) END AS weight_favorable,
       CASE rule WHEN 'independence' THEN if(is_out, 1, size * all_u / (total * u))
                 WHEN 'class' THEN total / (2 * all_u)
                 WHEN 'equal_size' THEN (n_unfavorable + add_unfavorable) / nullif(n_unfavorable, 0)
                 ELSE if(add_unfavorable > 0, p / target_ratio / u, 1) END AS weight_unfavorable
FROM _ff_counts ORDER BY "group";
