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

-- The pairs plus Welch's test of their `difference`: its two-sided `p_value`, and how far its 95%
-- interval can `reach`. `slack` is that reach for the `ratio` of the two levels. Reads pairs(ratio,
-- difference, base, a_variance, b_variance, shared, a_freedom, b_freedom), where `base` is b's
-- level and `shared` the covariance.
CREATE OR REPLACE TEMP MACRO _fair_welch(pairs) AS TABLE
WITH _ff_errors AS (
    SELECT *, sqrt(abs(a_variance + b_variance - 2 * shared)) AS error, greatest(
        1, (a_variance + b_variance) ** 2
            / nullif(a_variance ** 2 / a_freedom + b_variance ** 2 / b_freedom, 0)
    ) AS welch
    FROM query_table(pairs)
), _ff_spans AS (
    SELECT *, _fair_t(welch) AS t, (welch - 0.5) * ln(1 + (difference / error) ** 2 / welch) AS hill
    FROM _ff_errors
)
SELECT *, t * error AS reach,
       t * sqrt(abs(a_variance + ratio ** 2 * b_variance - 2 * ratio * shared)) / abs(base) AS slack,
       CASE WHEN error = 0 THEN (round(difference, 12) = 0)::DOUBLE
            WHEN abs(difference / error) < 1e-6 THEN 1
            ELSE _fair_erfc(_fair_t_as_normal(welch - 0.5, hill) / sqrt(2)) END AS p_value
FROM _ff_spans;

-- How far `value` falls short of `reference`, as a share of it. That means nothing unless the
-- reference's amounts count up from a true zero, as its `scale` says, and the value does too.
CREATE OR REPLACE TEMP MACRO _fair_gap(value, reference, scale) AS CASE
    WHEN reference > 0 AND value >= 0 AND scale IN ('ratio', 'maybe log')
    THEN (reference - value) / reference
END;

-- How far that gap may be off, when the value may be off by one amount and the reference by another.
CREATE OR REPLACE TEMP MACRO _fair_gap_slack(value, reference, value_off, reference_off) AS
    sqrt(value_off ** 2 + (value / nullif(reference, 0) * reference_off) ** 2) / abs(reference);

-- How far a value is from a multiple of `unit`. Up to 2e-6 may be the error of a 32-bit float.
CREATE OR REPLACE TEMP MACRO _fair_unround(y, unit) AS abs(y - unit * round(y / unit));

-- What kind of amounts a group has. Logarithms of money are small, lie close together and have
-- fractions other than halves. So do rates and scores, which are known by their name and by having
-- whole cents at the `marks`. `magnitude` is the mean of the amounts without their signs.
CREATE OR REPLACE TEMP MACRO _fair_scale(name, mean, magnitude, deviation, has_fractions, marks) AS CASE
    WHEN regexp_matches(name, '(?i)(^|[^a-z])(log|ln)([^a-z]|$|pay|wage|sal|inc|earn|price)|^lwage')
        AND magnitude < 30 AND has_fractions THEN 'log'
    WHEN mean < 0.9 * magnitude THEN 'signed'
    WHEN mean BETWEEN 1 AND 20 AND deviation < 1.5 AND has_fractions AND (
        NOT regexp_matches(name, '(?i)rate|apr|percent|pct|score|rating|gpa|hour')
        OR name IS NOT NULL AND list_max([_fair_unround(y, 0.005) FOR y IN marks]) > 2e-6
    ) THEN 'maybe log'
    WHEN mean IS NOT NULL THEN 'ratio'
END;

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
           fsum(_ff_w * y + _ff_wd) / total AS mean, round(total / w2 * total, 9) AS size,
           fsum(abs(_ff_w * y + _ff_wd)) / total AS magnitude,
           max(_fair_unround(y + _ff_wd / _ff_w, 0.5)) > 2e-6 AS has_fractions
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
SELECT _ff_part, _ff_group, n, mean, magnitude, has_fractions, nullif(size - 1, 0) AS freedom,
       noise / total ** 2 * size / freedom AS variance, sqrt(spread / total) AS own_deviation,
       0 AS fit, 0 AS place, NULL::DOUBLE[] AS covariances,
       sqrt(sum(spread + total * (mean - overall) ** 2) OVER everyone
           / nullif(sum(total) OVER everyone - sum(w2) OVER everyone / sum(total) OVER everyone, 0))
           AS deviation,
       (marks[2] + marks[3]) / 2 AS median, marks[1] AS median_low, marks[4] AS median_high
FROM _ff_joined WINDOW everyone AS (PARTITION BY _ff_part);

-- One row per part and group, against the part's reference. Reads the rows of `_fair_amounts`, plus
-- `n_people`, `is_unknown`, `is_few` and `is_named`, which is null unless a reference is named.
-- Otherwise the known group with the highest mean is taken, or the lowest if `best` is -1: a small
-- one only if it leads by more than chance, and one of too few people to show only as a last resort.
-- Means that come from one `fit` have `covariances`, each at the other's `place`.
CREATE OR REPLACE TEMP MACRO _fair_amount_gaps(amounts, min_share, name, best) AS TABLE
WITH _ff_sized AS (
    SELECT *, NOT _fair_is_large(n_people, sum(n_people) OVER (PARTITION BY _ff_part), min_share)
                  AS is_small,
           _fair_t(greatest(freedom, 1)) * sqrt(variance) AS margin,
           _fair_scale(name::VARCHAR, mean, magnitude, own_deviation, has_fractions,
                       [median, median_low, median_high]) AS scale
    FROM query_table(amounts)
), _ff_bids AS (
    SELECT *, coalesce(is_named, NOT is_unknown) AND mean IS NOT NULL AS may_lead,
           -- The more small groups there are, the further ahead the luckiest is.
           greatest(1, count(margin) FILTER (is_small AND NOT is_unknown) OVER part) AS n_small,
           best * mean - if(is_small AND bool_or(NOT is_small AND NOT is_unknown) OVER part,
                            margin * _fair_z(0.025 / n_small) / _fair_z(0.025), 0) AS bid
    FROM _ff_sized WINDOW part AS (PARTITION BY _ff_part)
), _ff_paired AS (
    SELECT *, may_lead AND row_number() OVER ranking = 1 AS is_reference,
           first(CASE WHEN may_lead THEN {
               mean: mean, variance: variance, freedom: freedom, fit: fit, place: place,
               scale: scale, median: median, low: median_low, high: median_high
           } END) OVER ranking AS b,
           -- A reference that is picked after the fact stands for every pair of groups.
           if(is_named IS NULL, count(*) FILTER (NOT is_unknown) OVER (PARTITION BY _ff_part) / 2, 1)
               AS choices
    FROM _ff_bids
    WINDOW ranking AS (
        PARTITION BY _ff_part ORDER BY may_lead DESC, is_few, bid DESC, n_people DESC, _ff_group
    )
), _ff_pairs AS (
    SELECT *, mean / nullif(b.mean, 0) AS ratio, mean - b.mean AS difference, b.mean AS base,
           -- The reference is exactly level with itself.
           if(is_reference, 0, variance) AS a_variance, if(is_reference, 0, b.variance) AS b_variance,
           coalesce(if(fit = b.fit AND NOT is_reference, covariances[b.place], 0), 0) AS shared,
           freedom AS a_freedom, b.freedom AS b_freedom
    FROM _ff_paired
), _ff_tested AS (
    SELECT * REPLACE (if(is_reference, NULL, p_value) AS p_value),
           _fair_gap(mean, b.mean, b.scale) AS mean_gap,
           _fair_gap(median, b.median, b.scale) AS median_gap,
           if(is_reference, 0, _fair_gap_slack(
               median, b.median, median_high - median, b.median - b.low)) AS slack_below,
           if(is_reference, 0, _fair_gap_slack(
               median, b.median, median - median_low, b.high - b.median)) AS slack_above
    FROM _fair_welch('_ff_pairs')
)
SELECT _ff_part, _ff_group, n, mean, median, mean_gap, median_gap,
       difference / nullif(deviation, 0) AS smd, p_value,
       _fair_adjusted(p_value, greatest(
           1, sum(choices) FILTER (p_value IS NOT NULL AND NOT is_unknown) OVER ())) AS p_adjusted,
       is_reference, is_small, is_unknown,
       mean - margin AS mean_low, mean + margin AS mean_high, median_low, median_high,
       mean_gap - slack AS mean_gap_low, mean_gap + slack AS mean_gap_high,
       median_gap - slack_below AS median_gap_low, median_gap + slack_above AS median_gap_high,
       (difference - reach) / nullif(deviation, 0) AS smd_low,
       (difference + reach) / nullif(deviation, 0) AS smd_high, difference AS mean_difference,
       difference - reach AS mean_difference_low, difference + reach AS mean_difference_high, scale
FROM _ff_tested;

---------------------------------------------------------------------------------------- Checks

-- Rows for `_fair_verdicts`. Reads those of `_fair_judged`, each with a `level` and its interval,
-- `low` to `high`, and the `freedom` of that. One that `is_lost` could be beyond any limit.
-- `limits` has one row, whose `kind` is 'gap', 'ratio' or 'difference' between levels, or 'own'.
--
-- Where the named reference is not there to judge by, every two groups are compared. Which of them
-- is the standard goes by their own `standing`, so that no third group can hide their gap.
-- If the levels may be logarithms of about `log_level`, a gap has to hold on that reading too.
CREATE OR REPLACE TEMP MACRO _fair_amount_checks(groups, limits) AS TABLE
WITH _ff_placed AS (
    SELECT *, NOT is_out AND n > 0 AS may_lead, (may_lead AND is_named) IS TRUE AS is_standard,
           count(*) FILTER (n > 0) OVER (PARTITION BY _ff_group, _ff_part.undecided) AS n_parts,
           row_number() OVER (PARTITION BY _ff_part ORDER BY is_out, n_people DESC, _ff_group) AS size
    FROM query_table(groups)
), _ff_hubs AS (
    -- The largest show a gap most surely, and a cap keeps the pairs linear in the groups.
    FROM _ff_placed WHERE may_lead
    QUALIFY if(bool_or(is_standard) OVER (PARTITION BY _ff_part), is_standard, size <= 30 OR is_reference)
), _ff_pairs AS (
    SELECT if(is_turned, hub, one) AS a, if(is_turned, one, hub) AS b
    FROM (SELECT one, hub, one.may_lead AND NOT hub.is_standard AND one.standing > hub.standing
                     AS is_turned
          FROM _ff_placed AS one JOIN _ff_hubs AS hub
              ON one._ff_part = hub._ff_part AND one._ff_group <> hub._ff_group)
    UNION ALL SELECT one, one FROM _ff_placed AS one
), _ff_sides AS (
    SELECT *, (kind <> 'own')::INT AS paired, a._ff_group = b._ff_group AND kind <> 'own' AS is_self,
           paired * b.level AS base, a.level - base AS difference, a.level / base AS ratio,
           -- Each error is taken on the side that faces the other level.
           if(difference < 0, a.high - a.level, a.level - a.low) / _fair_t(a.freedom) AS a_error,
           if(difference < 0, b.level - b.low, b.high - b.level) / _fair_t(b.freedom) AS b_error,
           a_error ** 2 AS a_variance, paired * b_error ** 2 AS b_variance, 0 AS shared,
           a.freedom AS a_freedom, b.freedom AS b_freedom
    FROM _ff_pairs, query_table(limits) WHERE kind <> 'own' OR a._ff_group = b._ff_group
), _ff_judged AS (
    SELECT *, _fair_gap(a.level, b.level, b.scale) AS gap,
           round(CASE kind WHEN 'gap' THEN gap WHEN 'ratio' THEN 1 - gap ELSE difference END, 12)
               AS value, if(kind IN ('gap', 'ratio'), slack, reach) AS margin,
           if(kind = 'gap', abs(value) >= "limit" AND value <> 0, abs(value) > "limit") AS is_over,
           kind = 'gap' AND abs(value) * log_level >= "limit" AND value <> 0 AS could_be_over,
           if(b.is_standard OR kind = 'own', greatest(a.n_peers, b.n_peers) - paired,
              _fair_n_pairs(greatest(a.n_peers, b.n_peers))) * least(a.n_parts, b.n_parts) AS n_tests,
           significant AND (n_tests * p_value < 0.05) IS NOT TRUE AS is_chance,
           CASE WHEN could_be_over AND NOT is_over AND NOT is_chance THEN NULL
                ELSE is_over OR could_be_over END AS is_beyond,
           CASE WHEN is_beyond IS NOT NULL OR a.level + b.level IS NULL THEN NULL
                WHEN could_be_over THEN 'the amounts may be logarithms. If so, undo that. If not,'
                WHEN b.scale = 'log' THEN 'the amounts are logarithms. Undo the logarithm, or'
                ELSE 'a percentage means nothing for amounts that reach down to 0 or below:'
           END || ' limit mean_difference instead' AS note
    FROM _fair_welch('_ff_sides')
)
SELECT a._ff_part, measure, a._ff_group, a.is_unknown, a.n, a.n_rows,
       CASE WHEN NOT is_self THEN b._ff_group END AS against, value, value - margin AS low,
       value + margin AS high, "limit", is_beyond OR a.is_lost AS is_beyond,
       -- A group that is alone in its stratum or period has nobody to be compared with.
       NOT a.is_lost AND ((is_beyond AND is_chance) IS TRUE
           OR is_self AND bool_and(is_self OR a.is_out) OVER (PARTITION BY a._ff_part)) AS is_excused,
       if(is_beyond, NULL, coalesce(note, if(is_self, max(note) OVER own_case, NULL))) AS note
FROM _ff_judged WINDOW own_case AS (PARTITION BY a._ff_part.undecided)
QUALIFY row_number() OVER (PARTITION BY a._ff_part, a._ff_group ORDER BY
    is_self, (is_beyond AND NOT is_chance) IS TRUE DESC, is_beyond IS NULL DESC, b.is_reference DESC,
    abs(value) DESC, b._ff_group) = 1;

------------------------------------------------------------------------------ A table, measured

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
    -- The steps sort much faster by a number than by a struct.
    SELECT _ff_key, dense_rank() OVER (ORDER BY g._ff_group) AS _ff_group, g._ff_group AS _ff_values,
           _ff_missing, _fair_is_unknown(_ff_words, unknown) AS is_unknown
    FROM _fair_grouped('_ff_spellings', sensitive) AS g
), _ff_coarse AS (
    SELECT 0 AS _ff_part, _ff_group, s.*
    FROM _ff_stepped AS s JOIN _ff_keys USING (_ff_key) WHERE y IS NOT NULL
), _ff_marked AS (SELECT _ff_group, unnest(marks) AS y FROM _fair_marks('_ff_coarse')),
_ff_wanted AS (FROM _ff_coarse SEMI JOIN _ff_marked USING (_ff_group, y)),
_ff_inside AS (
    SELECT _ff_key, exact AS y, exact, w FROM _ff_rows SEMI JOIN _ff_wanted USING (y, _ff_key)
), _ff_cells AS (
    FROM _ff_coarse ANTI JOIN _ff_marked USING (_ff_group, y)
    UNION ALL SELECT 0, _ff_group, s.* FROM _fair_steps('_ff_inside') AS s JOIN _ff_keys USING (_ff_key)
), _ff_groups AS (
    SELECT 0 AS _ff_part, _ff_group, _ff_values, is_unknown, sum(_ff_missing)::BIGINT AS n_missing
    FROM _ff_keys GROUP BY ALL
), _ff_amounts AS (
    SELECT * REPLACE (coalesce(n, 0) AS n), n < 5 AS is_few, coalesce(n, 0) AS n_people,
           CASE WHEN reference IS NOT NULL THEN _fair_fields(_ff_values)
               IS NOT DISTINCT FROM _fair_reference(sensitive, reference) END AS is_named
    FROM _ff_groups LEFT JOIN _fair_amounts('_ff_cells') USING (_ff_part, _ff_group)
)
SELECT unnest(_ff_values), g.* EXCLUDE (_ff_part, _ff_group), n_missing, g.n AS n_people
FROM _fair_amount_gaps('_ff_amounts', min_share, outcome, 1) AS g JOIN _ff_groups USING (_ff_group)
QUALIFY if(bool_or(g.is_reference AND NOT g.is_unknown) OVER (), true, error(
    'reference is not a known group with outcomes. With several columns, pass a struct'))
ORDER BY _ff_group;
