-- fairframe's macros. In a DuckDB shell:
--
--     .read sql/fairframe.sql
--     FROM fair_plan('loans', ['race', 'sex'], 'approved', 1);
--
-- 'loans' is a table, a view or a file. One scan counts its rows; the rest is arithmetic on those
-- counts. Macros that start with _fair are the steps, and the Python library runs the same ones.
-- Working columns start with _ff, to keep clear of the table's own.

---------------------------------------------------------------------------------------- Groups

-- Text without what typing adds: letter case, outer spaces, a closing full stop, full-width forms,
-- and the two ways to store an accent. Null when nothing is left.
CREATE OR REPLACE TEMP MACRO _fair_plain(text) AS nullif(regexp_replace(
    translate(lower(nfc_normalize(trim(trim(text, E' \t\r\n')))),
              'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
              'abcdefghijklmnopqrstuvwxyz0123456789'),
    '([^.])\.$', '\1'  -- A Unicode class here would take 15 ms a query to compile.
), '');

-- The text that two values must share to be one value. Blank text and NaN are null.
CREATE OR REPLACE TEMP MACRO _fair_fold(v) AS CASE
    WHEN typeof(v) = 'VARCHAR' OR typeof(v) LIKE 'ENUM(%)' THEN _fair_plain(v::VARCHAR)
    WHEN typeof(v) NOT IN ('FLOAT', 'DOUBLE') THEN v::VARCHAR
    WHEN v::VARCHAR NOT LIKE '%nan' THEN (try_cast(v::VARCHAR AS DOUBLE) + 0)::VARCHAR  -- -0 is 0.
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

-- Whether a label is favorable. Null for a null label. A number may have a cut-off, as in '>=70'.
CREATE OR REPLACE TEMP MACRO _fair_is(v, favorable) AS CASE
    WHEN regexp_matches(typeof(v), 'INT|FLOAT|DOUBLE|DECIMAL')
        AND left(favorable::VARCHAR, 1) IN ('<', '>')
    THEN list_contains(
        [if(left(favorable::VARCHAR, 1) = '<', -1, 1)]
            || if(contains(favorable::VARCHAR, '='), [0], []),
        sign(try_cast(_fair_fold(v) AS DOUBLE)
            - try_cast(ltrim(favorable::VARCHAR, '<>=') AS DOUBLE))
    )
    ELSE list_contains(_fair_outcomes(favorable), _fair_outcome(v))
END;

-- Whether some of a group's folded values means "not known": a null, or one of `unknown`.
-- NULL stands for the usual spellings, and with an empty list every group is known.
CREATE OR REPLACE TEMP MACRO _fair_is_unknown(words, unknown) AS
    unknown::VARCHAR IS DISTINCT FROM '[]' AND (list_count(words) < len(words) OR list_has_any(
        list_transform(words, lambda word: coalesce(try_cast(word AS DOUBLE)::VARCHAR, word)),
        if(unknown IS NULL, [
            '?', 'unknown', 'unk', 'not known', 'unknown/invalid', 'n/a', 'missing', 'not available',
            'not stated', 'not specified', 'unspecified', 'not reported', 'not provided',
            'not recorded', 'not disclosed', 'undisclosed', 'declined', 'declined to answer',
            'decline to state', 'refused', 'prefer not to say', 'prefer not to answer'
        ], _fair_outcomes(unknown))
    ));

-- A row's weight or count, from the `column` of that option's `name`. Without a name it is 1.
CREATE OR REPLACE TEMP MACRO _fair_amount(option, name, "column") AS CASE
    WHEN name IS NULL THEN 1
    WHEN try_cast("column" AS DOUBLE) BETWEEN 0 AND 1e308 THEN try_cast("column" AS DOUBLE)
    ELSE error(option || ' must be a number, 0 or more, in every row')
END;

-- The scan. One row per distinct combination of `keys`.
CREATE OR REPLACE TEMP MACRO _fair_cells(tbl, keys) AS TABLE
SELECT COLUMNS(keys), count(*) AS _ff_n FROM query_table(tbl) GROUP BY ALL;

-- The cells as they are, plus _ff_group: a struct of the `attrs`, each in its commonest spelling,
-- and _ff_words: a list of them, folded.
CREATE OR REPLACE TEMP MACRO _fair_grouped(cells, attrs) AS TABLE
WITH _ff_usage AS (
    SELECT {value: COLUMNS(attrs), folded: _fair_fold(COLUMNS(attrs)),
            n: sum(_ff_n) OVER (PARTITION BY COLUMNS(attrs))} AS "\0",
           struct_pack(*COLUMNS(*)) AS _ff_cell
    FROM query_table(cells)
), _ff_respelled AS (
    SELECT CASE WHEN (COLUMNS(attrs)).folded IS NOT NULL THEN
               first((COLUMNS(attrs)).value) OVER (
                   PARTITION BY (COLUMNS(attrs)).folded
                   ORDER BY (COLUMNS(attrs)).n DESC, (COLUMNS(attrs)).value
               )
           END AS "\0",
           list_transform([UNPACK(COLUMNS(attrs)::STRUCT(folded VARCHAR))], lambda key: key.folded)
               AS _ff_words,
           _ff_cell
    FROM _ff_usage
)
SELECT struct_pack(*COLUMNS(attrs)) AS _ff_group, _ff_words, unnest(_ff_cell) FROM _ff_respelled;

-- Whether a group is large enough to set the standard for the others.
CREATE OR REPLACE TEMP MACRO _fair_is_large(n, total, min_share) AS
    n >= 30 AND n / total >= min_share;

------------------------------------------------------------------------------------------ Plan

-- How many more rows take n rows of total weight w to the weight `wanted`, at their mean weight.
-- The nudge keeps floating point from pushing a whole number up by a row.
CREATE OR REPLACE TEMP MACRO _fair_lacking(n, w, wanted) AS
    greatest(0, ceil(wanted * (n / nullif(w, 0)) * (1 - 1e-14)) - n)::BIGINT;

-- One row per group. Reads counts(_ff_group, n_favorable, n_unfavorable, p, u, is_unknown, given),
-- where p and u are the weights of those rows. `rule` is 'max', 'overall' or 'equal_size'; any
-- other means the ratio in `given`. A group with a `note` is left alone.
CREATE OR REPLACE TEMP MACRO _fair_targets(counts, rule, min_share) AS TABLE
WITH _ff_ranked AS (
    SELECT *, sum(p) FILTER (NOT is_unknown) OVER () AS all_p,
           sum(u) FILTER (NOT is_unknown) OVER () AS all_u,
           _fair_is_large(n_favorable + n_unfavorable, sum(n_favorable + n_unfavorable) OVER (),
                          min_share) AS is_large,
           p / nullif(u, 0) AS imbalance_ratio, rule IN ('max', 'equal_size') AS has_reference
    FROM query_table(counts)
), _ff_standard AS (
    SELECT *, first({id: _ff_group, p: p, u: u}) OVER (ORDER BY
        is_unknown,
        p > 0 AND u > 0 DESC,
        -- A ratio that rests on a handful of rows is mostly chance.
        rule = 'max' AND is_large AND least(n_favorable, n_unfavorable) >= 10 DESC,
        rule = 'max' AND is_large DESC,
        CASE WHEN rule = 'max' THEN imbalance_ratio END DESC,
        p + u DESC,
        _ff_group
    ) AS best
    FROM _ff_ranked
), _ff_aims AS (
    SELECT *, nullif(CASE WHEN is_unknown THEN NULL
                          WHEN has_reference THEN best.p / nullif(best.u, 0)
                          WHEN rule = 'overall' THEN all_p / nullif(all_u, 0) ELSE given END, 0)
                  AS target_ratio,
           if(rule = 'equal_size', best.p, target_ratio * u) AS wanted_p,
           if(rule = 'equal_size', best.u, p / target_ratio) AS wanted_u
    FROM _ff_standard
), _ff_noted AS (
    SELECT *, 'left alone: ' || CASE
        WHEN is_unknown THEN 'not a known group'
        WHEN target_ratio IS NULL AND has_reference THEN 'no group has both labels'
        WHEN target_ratio IS NULL THEN 'no target ratio'
        WHEN wanted_p > p * (1 + 1e-14) AND (n_favorable < 2 OR p = 0)
            THEN 'fewer than 2 favorable rows'
        WHEN wanted_u > u * (1 + 1e-14) AND (n_unfavorable < 2 OR u = 0)
            THEN 'fewer than 2 unfavorable rows'
    END AS note
    FROM _ff_aims
)
SELECT _ff_group, n_favorable, n_unfavorable, imbalance_ratio, target_ratio,
       if(note IS NULL, _fair_lacking(n_favorable, p, wanted_p), 0) AS add_favorable,
       if(note IS NULL, _fair_lacking(n_unfavorable, u, wanted_u), 0) AS add_unfavorable,
       has_reference AND target_ratio IS NOT NULL AND _ff_group IS NOT DISTINCT FROM best.id
           AS is_reference,
       note
FROM _ff_noted;

-- One row per group: its counts, its target ratio, and the rows to add.
-- `target` is 'overall', 'max', 'equal_size' or a ratio of favorable to unfavorable rows.
CREATE OR REPLACE TEMP MACRO fair_plan(
    tbl, sensitive, label, favorable, target := 'overall', min_share := 0.01, unknown := NULL,
    weight := NULL, count := NULL
) AS TABLE
WITH _ff_cells AS (
    SELECT * EXCLUDE (_ff_n, _ff_w), sum(_ff_n) AS _ff_n, fsum(_ff_n * _ff_w) AS _ff_w
    FROM (SELECT COLUMNS(sensitive), COLUMNS([label]) AS _ff_label,
                 _fair_amount('count', count, COLUMNS([coalesce(count, label)])) AS _ff_n,
                 _fair_amount('weight', weight, COLUMNS([coalesce(weight, label)])) AS _ff_w
          FROM query_table(tbl))
    GROUP BY ALL
), _ff_counts AS (
    SELECT _ff_group, _fair_is_unknown(any_value(_ff_words), unknown) AS is_unknown,
           coalesce(sum(_ff_n) FILTER (_ff_favorable), 0)::BIGINT AS n_favorable,
           coalesce(sum(_ff_n) FILTER (NOT _ff_favorable), 0)::BIGINT AS n_unfavorable,
           coalesce(fsum(_ff_w) FILTER (_ff_favorable), 0) AS p,
           coalesce(fsum(_ff_w) FILTER (NOT _ff_favorable), 0) AS u,
           CASE WHEN target::VARCHAR IN ('max', 'overall', 'equal_size') THEN NULL
                WHEN try_cast(target AS DOUBLE) > 0 THEN try_cast(target AS DOUBLE)
                ELSE error('target must be overall, max, equal_size or a positive number')
           END AS given
    FROM (SELECT _ff_group, _ff_words, _ff_n, _ff_w, _fair_is(_ff_label, favorable) AS _ff_favorable
          FROM _fair_grouped('_ff_cells', sensitive))
    GROUP BY _ff_group
    QUALIFY CASE WHEN sum(n_favorable) OVER () > 0 THEN true
                 ELSE error('no label is favorable: check the favorable value') END
)
SELECT unnest(_ff_group), * EXCLUDE (_ff_group)
FROM _fair_targets('_ff_counts', target::VARCHAR, min_share)
ORDER BY _ff_group;

------------------------------------------------------------------------------------ Statistics

-- One row per _ff_group and measure. Reads trials(_ff_group, measure, hit, _ff_n, _ff_w, _ff_w2,
-- _ff_synthetic): counts of rows, and the sums of their weights and squared weights. A null `hit`
-- is outside the measure. `share` holds the rate and its 95% Wilson interval. Its `size` is how
-- many people the evidence is worth (Kish's effective size); synthetic rows add nothing to it.
CREATE OR REPLACE TEMP MACRO _fair_shares(trials) AS TABLE
WITH _ff_sums AS (
    SELECT _ff_group, measure,
           fsum(_ff_w * hit::INT) AS hits, fsum(_ff_w) AS total,
           fsum(_ff_w) FILTER (NOT _ff_synthetic) AS real_w,
           fsum(_ff_w2) FILTER (NOT _ff_synthetic) AS real_w2,
           sum(_ff_n)::BIGINT AS n, sum(_ff_n * hit::INT)::BIGINT AS n_hits
    FROM query_table(trials) WHERE hit IS NOT NULL GROUP BY _ff_group, measure
), _ff_estimates AS (
    SELECT *, hits / nullif(total, 0) AS rate, real_w / nullif(real_w2, 0) * real_w AS size,
           3.841458820694124::DOUBLE / size AS pull  -- The square of 1.96, over the size.
    FROM _ff_sums
), _ff_margins AS (
    SELECT *, rate + pull / 2 + sqrt(pull * (abs(rate * (1 - rate)) + pull / 4)) AS reach
    FROM _ff_estimates
)
SELECT _ff_group, measure, {
    rate: rate, low: rate * rate / reach,
    high: CASE WHEN rate = 1 AND size > 0 THEN 1 ELSE reach / (1 + pull) END,
    hits: hits, total: total, size: size, n: n, n_hits: n_hits
} AS share
FROM _ff_margins;

-- The normal distribution's two tails beyond x times the root of 2, to seven digits.
CREATE OR REPLACE TEMP MACRO _fair_erfc(x) AS exp(list_reduce(
    [0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
     -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223]::DOUBLE[],
    lambda total, term: total / (1 + x / 2) + term
) - x * x) / (1 + x / 2);

-- Rows with two shares, `a` and `b`, plus `versus`: a's rate over b's, that ratio's 95% interval
-- (MOVER on the Wilson limits, which survives a count of 0), and a two-sided p-value. The test is
-- Fisher's exact one until the count's variance passes 100, then a G-test with Yates' correction.
CREATE OR REPLACE TEMP MACRO _fair_compared(shares) AS TABLE
WITH _ff_counts AS (
    SELECT s AS _ff_row, a, b, round(a.size) AS na, round(b.size) AS nb,
           round(a.rate * na) AS k, k + round(b.rate * nb) AS m,
           a.rate * b.rate AS product,
           a.low * (2 * a.rate - a.low) AS a_low, a.high * (2 * a.rate - a.high) AS a_high,
           b.low * (2 * b.rate - b.low) AS b_low, b.high * (2 * b.rate - b.high) AS b_high
    FROM query_table(shares) AS s
), _ff_expected AS (
    SELECT *, na * m / (na + nb) AS mean, na * nb * m * (na + nb - m) / (na + nb) ** 3 AS variance,
           lgamma(k + 1) + lgamma(na - k + 1) + lgamma(m - k + 1) + lgamma(nb - m + k + 1) AS rarity
    FROM _ff_counts
), _ff_ranges AS (
    -- Counts further from the mean than `span` are too rare to change the sum.
    SELECT *, least(2 * abs(k - mean) + 6 * sqrt(variance) + 10, 600) AS span,
           k - least(greatest(k - mean, -0.5), 0.5) AS yates,
           lgamma(na + 1) + lgamma(nb + 1) + lgamma(m + 1) + lgamma(na + nb - m + 1)
               - lgamma(na + nb + 1) AS margins
    FROM _ff_expected
), _ff_tests AS (
    SELECT _ff_row, a, b, product, a_low, a_high, b_low, b_high,
           CASE WHEN variance <= 100 THEN list_reduce(
               list_transform(
                   generate_series(greatest(0, m - nb, mean - span)::BIGINT,
                                   least(na, m, mean + span)::BIGINT),
                   lambda i: lgamma(i + 1) + lgamma(na - i + 1) + lgamma(m - i + 1)
                       + lgamma(nb - m + i + 1)
               ),
               lambda p, other: CASE WHEN other >= rarity - 1e-7 THEN p + exp(margins - other)
                                     ELSE p END,
               0::DOUBLE
           ) END AS exact,
           CASE WHEN variance > 100 THEN sqrt(abs(
               yates * ln(yates / mean) + (na - yates) * ln((na - yates) / (na - mean))
               + (m - yates) * ln((m - yates) / (m - mean))
               + (nb - m + yates) * ln((nb - m + yates) / (nb - m + mean))
           )) END AS deviation
    FROM _ff_ranges
)
SELECT unnest(_ff_row), {
    -- One division of whole numbers, so that 48 in 100 against 60 in 100 is exactly 0.8.
    ratio: a.hits * b.total / nullif(a.total * b.hits, 0),
    low: CASE WHEN b.rate > 0 THEN
        a_low / greatest(product + sqrt(abs(product ** 2 - a_low * b_high)), 1e-300) END,
    high: (product + sqrt(abs(product ** 2 - a_high * b_low))) / nullif(b_low, 0),
    p_value: CASE WHEN exact > 1 OR deviation < 1e-6 THEN 1
                  ELSE coalesce(exact, _fair_erfc(deviation)) END
} AS versus
FROM _ff_tests;

-- Bonferroni's correction. The reference is picked after the fact, so every pair of groups counts.
CREATE OR REPLACE TEMP MACRO _fair_adjusted(p, tests) AS
    CASE WHEN p * tests > 1 THEN 1 ELSE p * tests END;

-- How far below a's rate less b's its 95% interval reaches (Newcombe). Swap them for how far above.
CREATE OR REPLACE TEMP MACRO _fair_slack(a, b) AS
    sqrt((a.rate - a.low) ** 2 + (b.high - b.rate) ** 2);

----------------------------------------------------------------------------------------- Audit

-- Tells 1 from true and from yes, which `_fair_outcome` does not.
CREATE OR REPLACE TEMP MACRO _fair_style(v) AS CASE
    WHEN regexp_matches(v::VARCHAR, '(?i)true|false') THEN 'Boolean'
    WHEN regexp_matches(v::VARCHAR, '(?i)yes|no') THEN 'word'
    ELSE 'number'
END;

-- The cells plus `selected`: whether the prediction is favorable. Reads cells(label, outcome,
-- wanted_outcomes, prediction). Predictions are spelled like the label or else as 0 and 1, where 1
-- is favorable. Where they fit neither reading, or both with opposite meanings, `refusal` says why.
CREATE OR REPLACE TEMP MACRO _fair_decided(cells) AS TABLE
WITH _ff_spelled AS (SELECT *, _fair_outcome(prediction) AS predicted FROM query_table(cells)),
_ff_seen AS (
    SELECT list_distinct(list(outcome) || any_value(wanted_outcomes)) AS labels,
           list_distinct(list(predicted)) AS predictions,
           any_value(wanted_outcomes) AS wanted,
           bool_or(_fair_style(label) = _fair_style(prediction))
               FILTER (outcome IN ('0.0', '1.0') AND predicted IS NOT NULL) AS alike,
           min(prediction::VARCHAR, 3) AS examples
    FROM _ff_spelled
), _ff_reading AS (
    SELECT CASE
        WHEN predictions = [] THEN 'nulls'
        WHEN NOT ['0.0', '1.0'] @> predictions THEN CASE
            WHEN labels @> predictions THEN 'as the label'
            -- Everyone has the favorable label, so the other one shows only in the predictions.
            WHEN len(labels) = 1 AND len(predictions) = 2 AND predictions @> labels
                THEN 'as the label'
            ELSE 'foreign' END
        WHEN '1.0' IN wanted AND '0.0' NOT IN wanted THEN 'as the label'
        WHEN ['0.0', '1.0'] @> labels THEN if(alike, 'as the label', 'opposite')
        WHEN NOT (alike IS TRUE AND labels @> predictions) THEN 'as flags'
        WHEN len(labels) = 2 THEN 'as the label'
        ELSE 'classes'
    END AS reading,
    if(reading = 'as flags', ['1.0'], wanted) AS selecting,
    CASE reading
        WHEN 'nulls' THEN 'has only nulls. Check the column.'
        WHEN 'foreign' THEN 'holds values, such as ' || examples::VARCHAR || ', that are not all '
            || 'values of the label, nor all 0 or 1. Spell them as the label does, or pass a '
            || 'probability as score.'
        WHEN 'opposite' THEN 'is ambiguous: its 1 or true may mean favorable, or the label''s own '
            || '1, true or yes, which is not. Spell the predictions as the label does.'
        WHEN 'classes' THEN 'is ambiguous: its 0 and 1 may be values of the label, or mean '
            || 'unfavorable and favorable. Pass Booleans that are true when favorable.'
    END AS refusal
    FROM _ff_seen
)
SELECT * EXCLUDE (predicted, reading, selecting), list_contains(selecting, predicted) AS selected
FROM _ff_spelled, _ff_reading;

-- One row per group, with a share for each rate. Reads cells(_ff_group, favorable, selected) with
-- the counts that `_fair_shares` reads. Each rate uses every row that has the values it needs.
CREATE OR REPLACE TEMP MACRO _fair_rates(cells, has_prediction) AS TABLE
WITH _ff_trials AS (
    SELECT _ff_group, _ff_n, _ff_w, _ff_w2, _ff_synthetic, unnest(range(8)) AS measure, unnest([
        CASE WHEN selected IS NULL THEN NULL ELSE _ff_synthetic END,
        favorable IS NULL OR selected IS NULL,
        favorable,
        selected,
        CASE WHEN has_prediction AND favorable THEN selected END,
        CASE WHEN has_prediction AND NOT favorable THEN selected END,
        CASE WHEN has_prediction AND selected THEN favorable END,
        CASE WHEN has_prediction THEN selected = favorable END
    ]) AS hit
    FROM query_table(cells)
), _ff_listed AS (
    SELECT _ff_group, map(list(measure), list(share)) AS shares
    FROM _fair_shares('_ff_trials') GROUP BY _ff_group
)
SELECT _ff_group, coalesce(shares[0].n, 0) AS n, coalesce(shares[0].n_hits, 0) AS n_synthetic,
       shares[1].n_hits AS n_missing, shares[2] AS base, shares[3] AS selection,
       shares[4] AS tpr, shares[5] AS fpr, shares[6] AS ppv, shares[7] AS accuracy
FROM _ff_listed;

-- Rows with a share `a` and `n_people`, plus the reference's share, `b`, and the comparison with
-- it. The reference has the highest rate among the large groups with a rate above 0, if any.
CREATE OR REPLACE TEMP MACRO _fair_against_best(shares, min_share) AS TABLE
WITH _ff_sized AS (
    SELECT *, NOT _fair_is_large(n_people, sum(n_people) OVER (), min_share) AS is_small,
           count(a.rate) OVER () AS n_groups
    FROM query_table(shares)
), _ff_matched AS (
    SELECT *, first(a) OVER best AS b, row_number() OVER best = 1 AS is_reference FROM _ff_sized
    WINDOW best AS (ORDER BY a.rate = 0 NULLS LAST, is_small, a.rate DESC, n_people DESC, _ff_group)
)
FROM _fair_compared('_ff_matched');

-- One row per group: the audit. Reads the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_groups(rates, min_share) AS TABLE
WITH _ff_selection AS (
    SELECT _ff_group, selection AS a, n - n_synthetic AS n_people FROM query_table(rates)
)
SELECT _ff_group, n, coalesce(a.n_hits, 0) AS n_selected,
       base.rate AS base_rate, a.rate AS selection_rate, versus.ratio AS impact_ratio,
       CASE WHEN NOT is_reference THEN versus.p_value END AS p_value,
       CASE WHEN NOT is_reference THEN
           _fair_adjusted(versus.p_value, n_groups * (n_groups - 1) / 2) END AS p_adjusted,
       round(versus.ratio, 14) < 0.8 AS is_flagged,  -- Rounding drops the noise of summed weights.
       is_reference, is_small, n_synthetic, n_missing,
       tpr.rate AS tpr, fpr.rate AS fpr, 1 - tpr.rate AS fnr, ppv.rate AS ppv,
       accuracy.rate AS accuracy,
       base.low AS base_rate_low, base.high AS base_rate_high,
       a.low AS selection_rate_low, a.high AS selection_rate_high,
       CASE WHEN is_reference THEN versus.ratio ELSE versus.low END AS impact_ratio_low,
       CASE WHEN is_reference THEN versus.ratio ELSE versus.high END AS impact_ratio_high,
       r.tpr.low AS tpr_low, r.tpr.high AS tpr_high, r.fpr.low AS fpr_low, r.fpr.high AS fpr_high,
       1 - r.tpr.high AS fnr_low, 1 - r.tpr.low AS fnr_high,
       r.ppv.low AS ppv_low, r.ppv.high AS ppv_high,
       r.accuracy.low AS accuracy_low, r.accuracy.high AS accuracy_high
FROM _fair_against_best('_ff_selection', min_share) JOIN query_table(rates) AS r USING (_ff_group);

-- One row per pair of groups. The unprivileged one, u, has the lower rate of favorable labels.
CREATE OR REPLACE TEMP MACRO _fair_pairs(rates, opportunity_gap) AS TABLE
WITH _ff_ordered AS (
    SELECT *, row_number() OVER (ORDER BY base.rate, selection.rate, _ff_group) AS place
    FROM query_table(rates)
), _ff_paired AS (
    SELECT u, p, u.selection AS a, p.selection AS b,
           u.selection.rate - p.selection.rate AS parity,
           u.tpr.rate - p.tpr.rate AS opportunity, u.fpr.rate - p.fpr.rate AS equality
    FROM _ff_ordered AS u JOIN _ff_ordered AS p ON u.place < p.place
)
SELECT u._ff_group AS unprivileged, p._ff_group AS privileged,
       u.n AS n_unprivileged, p.n AS n_privileged,
       versus.ratio AS disparate_impact,
       parity AS demographic_parity_difference,
       versus.p_value AS p_value,
       _fair_adjusted(versus.p_value, count(parity) OVER ()) AS p_adjusted,
       round(versus.ratio, 14) NOT BETWEEN 0.8 AND 1.25 OR (b.rate = 0 AND a.rate > 0) AS is_flagged,
       opportunity AS equal_opportunity_difference,
       equality AS predictive_equality_difference,
       (opportunity + equality) / 2 AS average_odds_difference,
       CASE WHEN abs(opportunity) >= abs(equality) THEN opportunity
            WHEN abs(opportunity) < abs(equality) THEN equality END AS equalized_odds_difference,
       u.ppv.rate - p.ppv.rate AS predictive_parity_difference,
       u.tpr.total * (-opportunity - opportunity_gap) AS tp_to_gain_min,
       u.tpr.total * (-opportunity + opportunity_gap) AS tp_to_gain_max,
       p.tpr.total * (-opportunity - opportunity_gap) AS tp_to_lose_min,
       p.tpr.total * (-opportunity + opportunity_gap) AS tp_to_lose_max,
       versus.low AS disparate_impact_low, versus.high AS disparate_impact_high,
       parity - _fair_slack(a, b) AS demographic_parity_difference_low,
       parity + _fair_slack(b, a) AS demographic_parity_difference_high,
       opportunity - _fair_slack(u.tpr, p.tpr) AS equal_opportunity_difference_low,
       opportunity + _fair_slack(p.tpr, u.tpr) AS equal_opportunity_difference_high
FROM _fair_compared('_ff_paired');

-- The scan of a table in plain SQL, as the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_rates_of(tbl, sensitive, label, favorable, prediction, weight)
AS TABLE
WITH _ff_rows AS (
    SELECT COLUMNS(sensitive), COLUMNS([label]) AS _ff_label,
           COLUMNS([coalesce(prediction, label)]) AS _ff_prediction,
           CASE WHEN weight IS NULL THEN 1
                ELSE try_cast(COLUMNS([coalesce(weight, label)])::VARCHAR AS DOUBLE) END AS _ff_weight,
           coalesce(is_synthetic::BOOLEAN, false) AS _ff_synthetic
    -- The union supplies is_synthetic to a table that lacks it.
    FROM (FROM query_table(tbl) UNION ALL BY NAME SELECT NULL AS is_synthetic WHERE false)
), _ff_cells AS (
    SELECT * EXCLUDE (_ff_weight), count(*) AS _ff_n,
           CASE WHEN bool_and((_ff_weight >= 0 AND isfinite(_ff_weight)) IS TRUE)
                THEN fsum(_ff_weight)
                ELSE error('weight must be a number, 0 or more, in every row') END AS _ff_w,
           fsum(_ff_weight * _ff_weight) AS _ff_w2
    FROM _ff_rows GROUP BY ALL
), _ff_labelled AS (
    SELECT _ff_group, _ff_n, _ff_w, _ff_w2, _ff_synthetic,
           _ff_label AS label, _ff_prediction AS prediction,
           _fair_outcome(_ff_label) AS outcome, _fair_outcomes(favorable) AS wanted_outcomes,
           list_contains(wanted_outcomes, outcome) AS favorable
    FROM (SELECT _ff_group, _ff_n, _ff_w, _ff_w2, _ff_synthetic, _ff_label, _ff_prediction
          FROM _fair_grouped('_ff_cells', sensitive))
), _ff_checked AS (
    FROM _ff_labelled AS cell
    QUALIFY CASE WHEN bool_or(cell.favorable) OVER () OR count(DISTINCT outcome) OVER () = 1 THEN true
                 ELSE error('no label is favorable: check the favorable value') END
), _ff_decisions AS (
    FROM _fair_decided('_ff_checked')
    WHERE if(refusal IS NULL, true, error('prediction ' || refusal))
)
FROM _fair_rates('_ff_decisions', prediction IS NOT NULL);

-- One row per group: its rates, its impact ratio, their intervals, and whether it could be chance.
CREATE OR REPLACE TEMP MACRO fair_audit(
    tbl, sensitive, label, favorable, prediction := NULL, weight := NULL, min_share := 0.01
) AS TABLE
WITH _ff_rates AS (FROM _fair_rates_of(tbl, sensitive, label, favorable, prediction, weight))
SELECT unnest(_ff_group), * EXCLUDE (_ff_group)
FROM _fair_groups('_ff_rates', min_share)
ORDER BY _ff_group;

-- One row per pair of groups: the ratio and the differences of their rates.
CREATE OR REPLACE TEMP MACRO fair_pairs(
    tbl, sensitive, label, favorable, prediction := NULL, weight := NULL, opportunity_gap := 0.1
) AS TABLE
WITH _ff_rates AS (FROM _fair_rates_of(tbl, sensitive, label, favorable, prediction, weight))
FROM _fair_pairs('_ff_rates', opportunity_gap)
ORDER BY disparate_impact, unprivileged, privileged;
