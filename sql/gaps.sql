-- Gaps in a number, such as pay. In a DuckDB shell:
--
--     .read sql/fairframe.sql
--     .read sql/gaps.sql
--     FROM fair_gaps('payroll', ['sex'], 'hourly_pay', reference := 'Male');
--
-- No column is ever sorted. One scan counts the rows in narrow steps of the outcome, and a second
-- takes the exact values of the few steps that hold a median. Groups are compared within each
-- _ff_part: the whole table, a stratum or a period.

------------------------------------------------------------------------------------ Statistics

-- How many standard errors a 95% interval spans on each side: Student's t, to four digits.
CREATE OR REPLACE TEMP MACRO _fair_t(freedom) AS 1.959963984540054 * exp(
    1.210417 / freedom + 0.705339 / freedom ** 2 + 0.174899 / freedom ** 3
    - 0.325638 / freedom ** 4 + 0.103435 / freedom ** 5 + 0.000757 / freedom ** 6
);

-- The normal deviate that is as rare as a t (Hill 1970), given a = freedom - 1/2 and
-- y = a * ln(1 + t^2 / freedom).
CREATE OR REPLACE TEMP MACRO _fair_t_as_normal(a, y) AS sqrt(y) * (1 + (
    y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + 48 * a * a)
) / (48 * a * a));

-- How far `value` falls short of `reference`, as a share of it.
CREATE OR REPLACE TEMP MACRO _fair_gap(value, reference) AS
    (reference - value) / nullif(abs(reference), 0);

-- How far that gap may be off, when the value may be off by one amount and the reference by another.
CREATE OR REPLACE TEMP MACRO _fair_gap_slack(value, reference, value_off, reference_off) AS
    sqrt(value_off ** 2 + (value / nullif(reference, 0) * reference_off) ** 2) / abs(reference);

---------------------------------------------------------------------------------------- Groups
-- These read cells(_ff_part, _ff_group, y, _ff_n, _ff_w, _ff_w2, _ff_wd, _ff_wd2, _ff_w2d,
-- _ff_w2d2). `y` is a step or an exact value, and the rest are sums over its rows: of 1, of the
-- weight w, and of powers of w times powers of d, the row's distance from `y`.

-- One row per part and group. `marks` has the low end of the median's 95% interval (Woodruff),
-- the two middle values, and the high end.
CREATE OR REPLACE TEMP MACRO _fair_marks(cells) AS TABLE
WITH _ff_ranked AS (
    SELECT _ff_part, _ff_group, y,
           round(sum(_ff_w) OVER (own ORDER BY y) / sum(_ff_w) OVER own, 12) - 0.5 AS past,
           1.959963984540054 / 2 * sqrt(sum(_ff_w2) OVER own) / sum(_ff_w) OVER own AS reach
    FROM query_table(cells) WINDOW own AS (PARTITION BY _ff_part, _ff_group)
)
SELECT _ff_part, _ff_group, [
    min(y) FILTER (past >= -reach AND reach < 0.5), min(y) FILTER (past >= 0),
    min(y) FILTER (past > 0), min(y) FILTER (past > reach)
] AS marks
FROM _ff_ranked GROUP BY ALL;

-- One row per part and group: its mean, that mean's variance, its median, and the standard
-- deviation of the whole part. `size` is how many rows the evidence is worth (Kish).
CREATE OR REPLACE TEMP MACRO _fair_amounts(cells) AS TABLE
WITH _ff_means AS (
    SELECT _ff_part, _ff_group, sum(_ff_n)::BIGINT AS n, fsum(_ff_w) AS total, fsum(_ff_w2) AS w2,
           fsum(_ff_w * y + _ff_wd) / total AS mean, round(total / w2 * total, 9) AS size
    FROM query_table(cells) GROUP BY ALL
), _ff_spreads AS (
    SELECT _ff_part, _ff_group,
           abs(fsum(_ff_wd2 + (y - mean) * (2 * _ff_wd + (y - mean) * _ff_w))) AS spread,
           abs(fsum(_ff_w2d2 + (y - mean) * (2 * _ff_w2d + (y - mean) * _ff_w2))) AS noise
    FROM query_table(cells) JOIN _ff_means USING (_ff_part, _ff_group) GROUP BY ALL
), _ff_joined AS (
    SELECT *, sum(mean * total) OVER part / sum(total) OVER part AS overall
    FROM _ff_means JOIN _ff_spreads USING (_ff_part, _ff_group)
    JOIN _fair_marks(cells) USING (_ff_part, _ff_group)
    WINDOW part AS (PARTITION BY _ff_part)
)
SELECT _ff_part, _ff_group, n, total, mean, nullif(size - 1, 0) AS freedom,
       noise / total ** 2 * size / freedom AS variance, NULL::DOUBLE[] AS covariances,
       sqrt(sum(spread + total * (mean - overall) ** 2) OVER part
           / nullif(sum(total) OVER part - sum(w2) OVER part / sum(total) OVER part, 0)) AS deviation,
       (marks[2] + marks[3]) / 2 AS median, marks[1] AS median_low, marks[4] AS median_high
FROM _ff_joined WINDOW part AS (PARTITION BY _ff_part);

-- One row per part and group, against the part's reference. Reads the rows of `_fair_amounts`, plus
-- `is_unknown`, `is_few` and `is_named`, which is null unless a reference is named. Otherwise the
-- known group with the highest mean is taken: a small one only if it leads by more than chance, and
-- one of too few people to show only if there is no other.
CREATE OR REPLACE TEMP MACRO _fair_amount_gaps(amounts, min_share) AS TABLE
WITH _ff_sized AS (
    SELECT *, NOT _fair_is_large(n, sum(n) OVER part, min_share) AS is_small,
           _fair_t(greatest(freedom, 1)) * sqrt(variance) AS margin,
           row_number() OVER (part ORDER BY _ff_group) AS place
    FROM query_table(amounts) WINDOW part AS (PARTITION BY _ff_part)
), _ff_bids AS (
    SELECT *, coalesce(is_named, NOT is_unknown) AND mean IS NOT NULL AS may_lead,
           if(is_small AND bool_or(NOT is_small AND NOT is_unknown) OVER (PARTITION BY _ff_part),
              mean - margin, mean) AS bid
    FROM _ff_sized
), _ff_paired AS (
    SELECT *, may_lead AND row_number() OVER best = 1 AS is_reference,
           first(CASE WHEN may_lead THEN {
               mean: mean, variance: variance, freedom: freedom, place: place,
               median: median, low: median_low, high: median_high
           } END) OVER best AS b,
           -- A reference that is picked after the fact stands for every pair of groups.
           if(is_named IS NULL, count(*) FILTER (NOT is_unknown) OVER (PARTITION BY _ff_part) / 2, 1)
               AS choices
    FROM _ff_bids
    WINDOW best AS (
        PARTITION BY _ff_part ORDER BY may_lead DESC, is_few, bid DESC, n DESC, _ff_group
    )
), _ff_errors AS (
    SELECT *, coalesce(covariances[b.place], 0) AS shared, mean / nullif(b.mean, 0) AS ratio,
           CASE WHEN NOT is_reference THEN sqrt(abs(variance + b.variance - 2 * shared)) END AS error,
           greatest(1, (variance + b.variance) ** 2  -- Welch's degrees of freedom.
               / nullif(variance ** 2 / freedom + b.variance ** 2 / b.freedom, 0)) AS welch
    FROM _ff_paired
), _ff_tested AS (
    SELECT *, _fair_gap(mean, b.mean) AS mean_gap, _fair_gap(median, b.median) AS median_gap,
           (mean - b.mean) / nullif(deviation, 0) AS smd,
           if(is_reference, 0, _fair_t(welch) * error / nullif(deviation, 0)) AS smd_slack,
           if(is_reference, 0, _fair_t(welch) / abs(b.mean)
               * sqrt(abs(variance + ratio ** 2 * b.variance - 2 * ratio * shared))) AS slack,
           if(is_reference, 0, _fair_gap_slack(
               median, b.median, median_high - median, b.median - b.low)) AS slack_below,
           if(is_reference, 0, _fair_gap_slack(
               median, b.median, median - median_low, b.high - b.median)) AS slack_above,
           (welch - 0.5) * ln(1 + ((mean - b.mean) / nullif(error, 0)) ** 2 / welch) AS surprise
    FROM _ff_errors
), _ff_deviates AS (
    SELECT *, _fair_t_as_normal(welch - 0.5, surprise) / sqrt(2) AS deviate FROM _ff_tested
), _ff_chances AS (
    SELECT *, CASE WHEN error = 0 THEN (round(mean - b.mean, 12) = 0)::DOUBLE
                   WHEN deviate < 1e-6 THEN 1 ELSE _fair_erfc(deviate) END AS p_value
    FROM _ff_deviates
)
SELECT _ff_part, _ff_group, n, mean, median, mean_gap, median_gap, smd, p_value,
       _fair_adjusted(p_value, greatest(
           1, sum(choices) FILTER (p_value IS NOT NULL AND NOT is_unknown) OVER ())) AS p_adjusted,
       is_reference, is_small, is_unknown,
       mean - margin AS mean_low, mean + margin AS mean_high, median_low, median_high,
       mean_gap - slack AS mean_gap_low, mean_gap + slack AS mean_gap_high,
       median_gap - slack_below AS median_gap_low, median_gap + slack_above AS median_gap_high,
       smd - smd_slack AS smd_low, smd + smd_slack AS smd_high
FROM _ff_chances;

-- Cells from rows(_ff_key, y, exact, w). `y` is the exact value, or its step.
CREATE OR REPLACE TEMP MACRO _fair_steps(rows) AS TABLE
SELECT _ff_key, y, count(*) AS _ff_n, sum(w) AS _ff_w, sum(w * w) AS _ff_w2,
       sum(w * (exact - y)) AS _ff_wd, sum(w * (exact - y) * (exact - y)) AS _ff_wd2,
       sum(w * w * (exact - y)) AS _ff_w2d, sum(w * w * (exact - y) * (exact - y)) AS _ff_w2d2
FROM query_table(rows) GROUP BY ALL;

-- One row per group: its mean and median, and their gaps to the reference's. Nothing is withheld.
CREATE OR REPLACE TEMP MACRO fair_gaps(
    tbl, sensitive, outcome, reference := NULL, weight := NULL, unknown := NULL, min_share := 0.01
) AS TABLE
WITH _ff_rows AS NOT MATERIALIZED (
    -- Veltkamp's split rounds to 512 steps for each doubling, and needs no range.
    SELECT *, exact * 8796093022209 - (exact * 8796093022209 - exact) AS y
    FROM (
        SELECT struct_pack(*COLUMNS(sensitive)) AS _ff_key,
               nullif(COLUMNS([outcome])::DOUBLE, 'nan') AS exact,
               _fair_amount('weight', weight, COLUMNS([coalesce(weight, outcome)]))::DOUBLE AS w
        -- The union supplies is_synthetic to a table that lacks it.
        FROM (FROM query_table(tbl) UNION ALL BY NAME SELECT NULL AS is_synthetic WHERE false)
        WHERE is_synthetic::BOOLEAN IS NOT TRUE
    ) WHERE w > 0
), _ff_stepped AS (FROM _fair_steps('_ff_rows')),
_ff_spellings AS (
    SELECT unnest(_ff_key), _ff_key, sum(_ff_n) AS _ff_n,
           coalesce(sum(_ff_n) FILTER (y IS NULL), 0) AS _ff_missing
    FROM _ff_stepped GROUP BY _ff_key
    HAVING if(bool_or(isnan(y)), error('outcome has infinite values'), true)
), _ff_keys AS (
    SELECT _ff_key, _ff_missing, _ff_group AS _ff_values,
           dense_rank() OVER (ORDER BY _ff_group) AS _ff_number,
           _fair_is_unknown(_ff_words, unknown) AS is_unknown
    FROM _fair_grouped('_ff_spellings', sensitive)
), _ff_coarse AS (
    SELECT 0 AS _ff_part, _ff_number AS _ff_group, s.*
    FROM _ff_stepped AS s JOIN _ff_keys USING (_ff_key) WHERE y IS NOT NULL
), _ff_marked AS (SELECT _ff_group, unnest(marks) AS y FROM _fair_marks('_ff_coarse')),
_ff_wanted AS (FROM _ff_coarse SEMI JOIN _ff_marked USING (_ff_group, y)),
_ff_inside AS (
    SELECT _ff_key, exact AS y, exact, w FROM _ff_rows SEMI JOIN _ff_wanted USING (y, _ff_key)
), _ff_cells AS (
    FROM _ff_coarse ANTI JOIN _ff_marked USING (_ff_group, y)
    UNION ALL
    SELECT 0, _ff_number, s.* FROM _fair_steps('_ff_inside') AS s JOIN _ff_keys USING (_ff_key)
), _ff_groups AS (
    SELECT _ff_number AS _ff_group, _ff_values, is_unknown, sum(_ff_missing)::BIGINT AS n_missing,
           CASE WHEN reference IS NOT NULL THEN _fair_is_named(_ff_values, sensitive, reference) END
               AS is_named
    FROM _ff_keys GROUP BY _ff_number, _ff_values, is_unknown
), _ff_amounts AS (
    SELECT * REPLACE (coalesce(_ff_part, 0) AS _ff_part, coalesce(n, 0) AS n), n < 5 AS is_few
    FROM _ff_groups LEFT JOIN _fair_amounts('_ff_cells') USING (_ff_group)
), _ff_gaps AS (
    FROM _fair_amount_gaps('_ff_amounts', min_share)
    QUALIFY CASE
        WHEN NOT bool_or(is_reference) OVER ()
            THEN error('reference is no group with outcomes. With several columns, pass a struct')
        WHEN is_reference AND mean_gap IS NULL
            THEN error('the reference has a mean of 0, and a gap is a share of that mean')
        ELSE true END
)
SELECT unnest(_ff_values), g.* EXCLUDE (_ff_part, _ff_group), n_missing
FROM _ff_gaps AS g JOIN _ff_groups USING (_ff_group)
ORDER BY _ff_group;
