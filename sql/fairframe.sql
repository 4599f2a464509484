-- fairframe's macros. In a DuckDB shell:
--
--     .read sql/fairframe.sql
--     FROM fair_plan('loans', ['race', 'sex'], 'approved', 1);
--
-- 'loans' is a table, a view or a file. One scan counts its rows; the rest is arithmetic on those
-- counts. Macros that start with _fair are the steps, and the Python library runs the same ones.
-- Working columns start with _ff, to keep clear of the table's own.

---------------------------------------------------------------------------------------- Groups

-- Text without its letter case and outer spaces (no-break ones too). Null when nothing is left.
CREATE OR REPLACE TEMP MACRO _fair_plain(text) AS nullif(lower(trim(trim(text, E' \t\r\n'))), '');

-- What two values must share to be one value. Blank text and NaN are null.
CREATE OR REPLACE TEMP MACRO _fair_fold(v) AS CASE
    WHEN typeof(v) = 'VARCHAR' THEN cast_to_type(_fair_plain(v::VARCHAR), v)
    WHEN typeof(v) IN ('FLOAT', 'DOUBLE') AND v::VARCHAR LIKE '%nan' THEN NULL
    ELSE v
END;

-- A label as text that ignores its type: 1, 1.0, '1', true and 'Yes' all give '1.0'.
CREATE OR REPLACE TEMP MACRO _fair_outcome(v) AS list_transform(
    [_fair_plain(v::VARCHAR)],
    lambda word: CASE
        WHEN word IN ('true', 'yes') THEN '1.0'
        WHEN word IN ('false', 'no') THEN '0.0'
        WHEN word IN ('nan', '-nan') THEN NULL
        ELSE coalesce((try_cast(word AS DOUBLE) + 0)::VARCHAR, word)
    END
)[1];

-- The same for `favorable`, which is one value or a list of them.
CREATE OR REPLACE TEMP MACRO _fair_outcomes(favorable) AS list_transform(
    if(typeof(favorable) LIKE '%]', try_cast(favorable AS VARCHAR[]), [favorable::VARCHAR]),
    lambda value: _fair_outcome(value)
);

-- Whether a label is favorable. Null for a null label.
CREATE OR REPLACE TEMP MACRO _fair_is(v, favorable) AS
    list_contains(_fair_outcomes(favorable), _fair_outcome(v));

-- The scan. One row per distinct combination of `keys`.
CREATE OR REPLACE TEMP MACRO _fair_cells(tbl, keys) AS TABLE
SELECT COLUMNS(keys), count(*) AS _ff_n FROM query_table(tbl) GROUP BY ALL;

-- The cells as they are, plus _ff_group: a struct of the `attrs`, each in its commonest spelling.
CREATE OR REPLACE TEMP MACRO _fair_grouped(cells, attrs) AS TABLE
WITH _ff_usage AS (
    SELECT {value: COLUMNS(attrs), n: sum(_ff_n) OVER (PARTITION BY COLUMNS(attrs))} AS "\0",
           struct_pack(*COLUMNS(*)) AS _ff_cell
    FROM query_table(cells)
), _ff_respelled AS (
    SELECT CASE WHEN _fair_fold((COLUMNS(attrs)).value) IS NOT NULL THEN
               first((COLUMNS(attrs)).value) OVER (
                   PARTITION BY _fair_fold((COLUMNS(attrs)).value)
                   ORDER BY (COLUMNS(attrs)).n DESC, (COLUMNS(attrs)).value
               )
           END AS "\0",
           _ff_cell
    FROM _ff_usage
)
SELECT struct_pack(*COLUMNS(attrs)) AS _ff_group, unnest(_ff_cell) FROM _ff_respelled;

-- Whether a group is large enough to set the standard for the others.
CREATE OR REPLACE TEMP MACRO _fair_is_large(n, total, min_share) AS
    n >= 30 AND n / total >= min_share;

------------------------------------------------------------------------------------------ Plan

CREATE OR REPLACE TEMP MACRO _fair_ceil_div(a, b) AS (a + b - 1) // b;

-- One row per group. Reads counts(_ff_group, n_favorable, n_unfavorable, given_top, given_bottom).
-- `rule` is 'max', 'overall' or 'equal_size'; any other means the ratio given_top / given_bottom.
-- Ratios stay fractions of whole numbers, so that no rounding adds a row.
CREATE OR REPLACE TEMP MACRO _fair_targets(counts, rule, min_share) AS TABLE
WITH _ff_ranked AS (
    SELECT *, n_favorable::HUGEINT AS p, n_unfavorable::HUGEINT AS u,
           sum(p) OVER () AS all_p, sum(u) OVER () AS all_u,
           n_favorable / nullif(n_unfavorable, 0) AS imbalance_ratio
    FROM query_table(counts)
), _ff_standard AS (
    SELECT *, first({id: _ff_group, p: p, u: u}) OVER (ORDER BY
        p > 0 AND u > 0 DESC,
        CASE WHEN rule = 'max' THEN _fair_is_large(p + u, all_p + all_u, min_share) END DESC,
        CASE WHEN rule = 'max' THEN imbalance_ratio END DESC,
        p + u DESC,
        _ff_group
    ) AS best
    FROM _ff_ranked
), _ff_wanted AS (
    SELECT *,
           rule IN ('max', 'equal_size') AS has_reference,
           nullif(CASE WHEN has_reference THEN best.p
                       WHEN rule = 'overall' THEN all_p ELSE given_top END, 0) AS top,
           nullif(CASE WHEN has_reference THEN best.u
                       WHEN rule = 'overall' THEN all_u ELSE given_bottom END, 0) AS bottom,
           top / bottom AS target_ratio,
           greatest(0, CASE WHEN rule = 'equal_size' THEN top
                            ELSE _fair_ceil_div(top * u, bottom) END - p) AS lacks_p,
           greatest(0, CASE WHEN rule = 'equal_size' THEN bottom
                            ELSE _fair_ceil_div(bottom * p, top) END - u) AS lacks_u,
           CASE WHEN target_ratio IS NULL AND has_reference THEN 'left alone: no group has both labels'
                WHEN target_ratio IS NULL THEN 'left alone: no target ratio'
                WHEN lacks_p > 0 AND p < 2 THEN 'left alone: fewer than 2 favorable rows'
                WHEN lacks_u > 0 AND u < 2 THEN 'left alone: fewer than 2 unfavorable rows'
           END AS obstacle
    FROM _ff_standard
)
SELECT _ff_group, n_favorable, n_unfavorable, imbalance_ratio, target_ratio,
       if(obstacle IS NULL, lacks_p, 0)::BIGINT AS add_favorable,
       if(obstacle IS NULL, lacks_u, 0)::BIGINT AS add_unfavorable,
       has_reference AND target_ratio IS NOT NULL AND _ff_group IS NOT DISTINCT FROM best.id
           AS is_reference,
       coalesce(obstacle, CASE
           WHEN rule <> 'overall' AND lacks_p + lacks_u > 0
               AND sum(if(obstacle IS NULL, lacks_p + lacks_u, 0)) OVER () > all_p + all_u
           THEN 'the plan more than doubles the table; try target="overall"'
       END) AS note
FROM _ff_wanted;

-- One row per group: its counts, its target ratio, and the rows to add.
-- `target` is 'max', 'overall', 'equal_size' or a ratio of favorable to unfavorable rows.
CREATE OR REPLACE TEMP MACRO fair_plan(
    tbl, sensitive, label, favorable, target := 'max', min_share := 0.01
) AS TABLE
WITH _ff_cells AS (FROM _fair_cells(tbl, list_append(sensitive, label))),
_ff_counts AS (
    SELECT _ff_group,
           coalesce(sum(_ff_n) FILTER (_ff_favorable), 0)::BIGINT AS n_favorable,
           coalesce(sum(_ff_n) FILTER (NOT _ff_favorable), 0)::BIGINT AS n_unfavorable,
           CASE WHEN target::VARCHAR IN ('max', 'overall', 'equal_size') THEN NULL
                WHEN try_cast(target AS DOUBLE) > 0 THEN (try_cast(target AS DOUBLE) * 1e9)::HUGEINT
                ELSE error('target must be max, overall, equal_size or a positive number')
           END AS given_top,
           1_000_000_000 AS given_bottom
    FROM (SELECT _ff_group, _ff_n, _fair_is(_ff_label, favorable) AS _ff_favorable
          FROM (SELECT _ff_group, _ff_n, COLUMNS([label]) AS _ff_label
                FROM _fair_grouped('_ff_cells', sensitive)))
    GROUP BY _ff_group
    QUALIFY CASE WHEN sum(n_favorable) OVER () > 0 THEN true
                 ELSE error('no label is favorable: check the favorable value') END
)
SELECT unnest(_ff_group), * EXCLUDE (_ff_group)
FROM _fair_targets('_ff_counts', target::VARCHAR, min_share)
ORDER BY _ff_group;
