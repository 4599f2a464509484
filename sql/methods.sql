-- What the resampling methods and `reweigh` do to each subgroup, from the counts alone.
-- Every macro reads the rows of _fair_targets, and gives them back revised.

-- "undersample": the proportions are reached by dropping rows, down to one. The nudge keeps a
-- quotient that should be whole from falling just short.
CREATE OR REPLACE TEMP MACRO _fair_shrunk(plan) AS TABLE
WITH _ff_sized AS (
    SELECT *, aim * min(w / aim) FILTER (note IS NULL) OVER (PARTITION BY _ff_group)
               * (n / nullif(w, 0)) AS kept
    FROM query_table(plan)
)
SELECT * EXCLUDE (kept) REPLACE (0::BIGINT AS "add"),
       if(note IS NULL AND kept > 0, greatest(0, n - greatest(1, floor(kept * (1 + 1e-14)))), 0)
           ::BIGINT AS "drop"
FROM _ff_sized;

-- The plan with the table's shares as its aim. `gap` is how many rows a subgroup lacks, at its
-- group's present size, to have that share. Running totals are rounded, so a group's gaps sum to 0.
CREATE OR REPLACE TEMP MACRO _fair_gaps(plan) AS TABLE
WITH _ff_totals AS (
    SELECT *, sum(n) OVER (PARTITION BY class) AS class_n, sum(n) OVER () AS total,
           sum(n) OVER (PARTITION BY _ff_group) AS size,
           sum(n) OVER (ORDER BY class DESC) AS running
    FROM query_table(plan)
)
SELECT * EXCLUDE (class_n, total, size, running) REPLACE (
           class_n::DOUBLE AS aim, class_n / total AS target_share, 0::BIGINT AS "add",
           false AS is_reference, NULL::VARCHAR AS note
       ),
       ((2 * running * size + total) // (2 * total)
           - (2 * (running - class_n) * size + total) // (2 * total) - n)::BIGINT AS gap
FROM _ff_totals;

-- "uniform" and "preferential": each group keeps its size, and takes the table's shares.
CREATE OR REPLACE TEMP MACRO _fair_independent(plan) AS TABLE
SELECT * EXCLUDE (gap, is_able) REPLACE (
           if(is_able, greatest(0, gap), 0) AS "add",
           CASE WHEN gap > 0 AND n = 0 THEN concat_ws(' ', 'left alone: no', side, 'rows') END AS note
       ),
       if(is_able, greatest(0, -gap), 0) AS "drop"
FROM (SELECT *, bool_and(gap <= 0 OR n > 0) OVER (PARTITION BY _ff_group) AS is_able
      FROM _fair_gaps(plan));

-- "massage": the same sizes, reached by giving rows the other label.
CREATE OR REPLACE TEMP MACRO _fair_relabeled(plan) AS TABLE
SELECT * EXCLUDE (gap), greatest(0, -gap) AS relabel FROM _fair_gaps(plan);

-- "fair-smote": every subgroup grows to the size of the largest.
CREATE OR REPLACE TEMP MACRO _fair_largest(plan) AS TABLE
SELECT * EXCLUDE (size, least_n) REPLACE (
    1::DOUBLE AS aim, false AS is_reference, if(least_n < least(2, size), 0, size - n) AS "add",
    CASE WHEN n < least(2, size) THEN 'left alone: fewer than 2 ' || side || ' rows' END AS note
)
FROM (SELECT *, max(n) OVER () AS size, min(n) OVER (PARTITION BY _ff_group) AS least_n
      FROM query_table(plan));

-- The `factor` on each subgroup's weight. `rule` is 'independence', 'class' or 'equal_size'; with
-- any other, a subgroup that the plan would grow gets exactly the weight that is wanted.
CREATE OR REPLACE TEMP MACRO _fair_weights(plan, rule) AS TABLE
WITH _ff_totals AS (
    SELECT *, rule = 'independence' AND is_unknown AS is_out,
           sum(w) OVER (PARTITION BY _ff_group) AS size, max(class) OVER () + 1 AS n_classes,
           sum(w) FILTER (NOT is_out) OVER (PARTITION BY class) AS class_w,
           sum(w) FILTER (NOT is_out) OVER () AS total
    FROM query_table(plan)
)
SELECT CASE rule WHEN 'independence' THEN if(is_out, 1, size * class_w / nullif(total * w, 0))
                 WHEN 'class' THEN total / nullif(n_classes * class_w, 0)
                 WHEN 'equal_size' THEN (n + "add") / nullif(n, 0)
                 ELSE if("add" > 0, wanted / w, 1) END AS factor
FROM _ff_totals ORDER BY _ff_group, class;
