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

-- Whether `favorable` is a cut-off, as in '>=70'. Only a number can have one.
CREATE OR REPLACE TEMP MACRO _fair_is_cut(v, favorable) AS
    regexp_matches(typeof(v), 'INT|FLOAT|DOUBLE|DECIMAL')
        AND left(favorable::VARCHAR, 1) IN ('<', '>');

-- Whether a number passes such a cut-off.
CREATE OR REPLACE TEMP MACRO _fair_past(v, cutoff) AS list_contains(
    [if(left(cutoff::VARCHAR, 1) = '<', -1, 1)] || if(contains(cutoff::VARCHAR, '='), [0], []),
    sign(nullif(try_cast(v::VARCHAR AS DOUBLE), 'nan')
        - try_cast(ltrim(cutoff::VARCHAR, '<>=') AS DOUBLE))
);

-- Whether a label is favorable. Null for a null label.
CREATE OR REPLACE TEMP MACRO _fair_is(v, favorable) AS if(
    _fair_is_cut(v, favorable), _fair_past(v, favorable),
    list_contains(_fair_outcomes(favorable), _fair_outcome(v))
);

-- Whether a folded value is one of the usual ways to say "not known" or "I would rather not say".
CREATE OR REPLACE TEMP MACRO _fair_says_unknown(word) AS regexp_full_match(word,
    '[?]|unk|n/a|missing|null|unspecified|undisclosed|no (answer|response)|'
    || '([a-z]+ )?(unknown(/invalid)?|not (known|available|stated|specified|reported|provided'
    || '|recorded|disclosed|answered|collected)( by .*)?)|'
    || '(i |patient )?(decline|declined|refuse|refused)|'
    || '(i )?(decline|declined|refuse|refused|(prefer|prefers|choose|chose|would rather|rather) not'
    || '|(do not|did not|does not|don.t) (wish|want)) (to )?'
    || '(say|answer|state|disclose|respond|specify|provide|(self.)?identify)( .*)?'
);

-- Whether some of a group's folded values means "not known": a null, or one of `unknown`.
-- NULL stands for the usual spellings, and with an empty list every group is known.
CREATE OR REPLACE TEMP MACRO _fair_is_unknown(words, unknown) AS
    unknown::VARCHAR IS DISTINCT FROM '[]' AND (list_count(words) < len(words) OR if(
        unknown IS NULL,
        list_contains(list_transform(words, lambda word: _fair_says_unknown(word)), true),
        list_has_any(
            list_transform(words, lambda word: coalesce(try_cast(word AS DOUBLE)::VARCHAR, word)),
            _fair_outcomes(unknown)
        )
    ));

-- A row's weight or count, from the `column` of that option's `name`. Without a name it is 1.
CREATE OR REPLACE TEMP MACRO _fair_amount(option, name, "column") AS CASE
    WHEN name IS NULL THEN 1
    WHEN try_cast("column" AS DOUBLE) BETWEEN 0 AND 1e308 THEN try_cast("column" AS DOUBLE)
    ELSE error(option || ' must be a number, 0 or more, in every row')
END;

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

-- The value that a variance is taken around. A rate of 0 or 1 has no spread, and one half then
-- leaves the weights alone to decide (Kish's effective size).
CREATE OR REPLACE TEMP MACRO _fair_center(rate) AS if(rate > 0 AND rate < 1, rate, 0.5);

-- One row per combination of `keys`. Reads trials(<keys>, hit, _ff_n, _ff_w, _ff_w2,
-- _ff_synthetic): counts of rows, and the sums of their weights and squared weights. A null `hit`
-- is outside the measure. `share` holds the rate and its 95% Wilson interval. Its `size` is how
-- many unweighted rows would give a rate of the same variance; synthetic rows add nothing to it.
CREATE OR REPLACE TEMP MACRO _fair_shares(trials, keys) AS TABLE
WITH _ff_sums AS (
    SELECT COLUMNS(keys), fsum(_ff_w * hit::INT) AS hits, fsum(_ff_w) AS total,
           fsum(_ff_w * hit::INT) FILTER (NOT _ff_synthetic) AS real_hits,
           fsum(_ff_w) FILTER (NOT _ff_synthetic) AS real_total,
           fsum(_ff_w2 * hit::INT) FILTER (NOT _ff_synthetic) AS hits2,
           fsum(_ff_w2 * (NOT hit)::INT) FILTER (NOT _ff_synthetic) AS misses2,
           sum(_ff_n)::BIGINT AS n, sum(_ff_n * hit::INT)::BIGINT AS n_hits,
           sum(_ff_n * _ff_synthetic::INT)::BIGINT AS n_synthetic
    FROM query_table(trials) WHERE hit IS NOT NULL GROUP BY ALL
), _ff_centered AS (
    SELECT *, hits / nullif(total, 0) AS rate, _fair_center(real_hits / real_total) AS c
    FROM _ff_sums
), _ff_sized AS (
    SELECT *, real_total / nullif(hits2 * (1 - c) / c + misses2 * c / (1 - c), 0) * real_total
               AS size
    FROM _ff_centered
), _ff_margins AS (
    SELECT *, 3.841458820694124::DOUBLE / size AS pull,  -- The square of 1.96, over the size.
           rate + pull / 2 + sqrt(pull * (abs(rate * (1 - rate)) + pull / 4)) AS reach
    FROM _ff_sized
)
SELECT COLUMNS(keys), {
    rate: rate, low: rate * rate / reach,
    high: CASE WHEN rate = 1 AND size > 0 THEN 1 ELSE reach / (1 + pull) END,
    hits: hits, total: total, size: size, n: n, n_hits: n_hits, n_synthetic: n_synthetic
} AS share
FROM _ff_margins;

-- A share again, from a finished audit. The size follows from the ends of the Wilson interval.
CREATE OR REPLACE TEMP MACRO _fair_share(rate, low, high) AS {
    'rate': rate, 'low': low, 'high': high, hits: rate, total: 1,
    size: 3.841458820694124::DOUBLE
        / ((rate ** 2 + (1 - rate) ** 2) / (low * high + (1 - low) * (1 - high)) - 1)
};

-- The normal distribution's two tails beyond x times the root of 2, to seven digits.
CREATE OR REPLACE TEMP MACRO _fair_erfc(x) AS list_transform([1 / (1 + x / 2)], lambda t: t * exp(
    -x * x - 1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806
    + t * (0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223
        + t * 0.17087277))))))))
))[1];

-- The value that a normal variable passes with a chance of p, up to one half, to three decimals.
CREATE OR REPLACE TEMP MACRO _fair_z(p) AS list_transform([sqrt(-2 * ln(p))], lambda t:
    t - (2.515517 + t * (0.802853 + t * 0.010328))
        / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
)[1];

-- The chi-squared distribution's tail beyond x. It is a finite sum for whole degrees of freedom.
CREATE OR REPLACE TEMP MACRO _fair_chi_squared(x, df) AS CASE WHEN df > 0 AND x IS NOT NULL THEN
    least(1, df % 2 * _fair_erfc(sqrt(x / 2)) + coalesce(list_sum(list_transform(
        range(df % 2, df, 2),
        lambda i: exp(i / 2 * ln(x / 2 + 1e-300) - x / 2 - lgamma(i / 2 + 1))
    )), 0))
END;

-- The low end of the 95% interval of a's rate over b's. MOVER, which survives a count of 0.
CREATE OR REPLACE TEMP MACRO _fair_least_ratio(a, b) AS a.low * (2 * a.rate - a.low) / greatest(
    a.rate * b.rate + sqrt(abs(
        (a.rate * b.rate) ** 2 - a.low * (2 * a.rate - a.low) * b.high * (2 * b.rate - b.high)
    )),
    1e-300
);

-- Rows with two shares, `a` and `b`, plus `versus`: a's rate over b's, that ratio's 95% interval,
-- and a two-sided p-value. The test is Fisher's exact one until the count's variance passes 100,
-- then a G-test with Yates' correction. (DuckDB 1 mixes up the columns that list_reduce captures.)
CREATE OR REPLACE TEMP MACRO _fair_compared(shares) AS TABLE
WITH _ff_counts AS (
    SELECT s AS _ff_row, a, b, round(a.size) AS na, round(b.size) AS nb,
           round(a.rate * na) AS k, k + round(b.rate * nb) AS m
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
    SELECT _ff_row, a, b,
           CASE WHEN variance <= 100 THEN list_sum(list_transform(
               list_transform(
                   generate_series(greatest(0, m - nb, mean - span)::BIGINT,
                                   least(na, m, mean + span)::BIGINT),
                   lambda i: lgamma(i + 1) + lgamma(na - i + 1) + lgamma(m - i + 1)
                       + lgamma(nb - m + i + 1)
               ),
               lambda other: CASE WHEN other >= rarity - 1e-7 THEN exp(margins - other) ELSE 0 END
           )) END AS exact,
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
    low: CASE WHEN b.rate > 0 THEN _fair_least_ratio(a, b) END,
    high: 1 / nullif(_fair_least_ratio(b, a), 0),
    p_value: CASE WHEN exact > 1 OR deviation < 1e-6 THEN 1
                  ELSE coalesce(exact, _fair_erfc(deviation)) END
} AS versus
FROM _ff_tests;

-- Bonferroni's correction. The reference is picked after the fact, so every pair of groups counts.
CREATE OR REPLACE TEMP MACRO _fair_adjusted(p, tests) AS
    CASE WHEN p * tests > 1 THEN 1 WHEN p IS NOT NULL THEN p * greatest(tests, 1) END;

-- How far below a's rate less b's its 95% interval reaches (Newcombe). Swap them for how far above.
CREATE OR REPLACE TEMP MACRO _fair_slack(a, b) AS
    sqrt((a.rate - a.low) ** 2 + (b.high - b.rate) ** 2);

------------------------------------------------------------------------------------- Decisions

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

-- The cells plus `is_picked`: whether the score is from `cutoff` up, or in the top `share` with its
-- ties, or, with neither, above the median. Reads cells(_ff_score_key, _ff_w).
CREATE OR REPLACE TEMP MACRO _fair_picked(cells, cutoff, share) AS TABLE
SELECT * EXCLUDE (_ff_from_here, _ff_here, _ff_all), CASE
    WHEN _ff_score_key IS NULL THEN NULL
    WHEN cutoff IS NOT NULL THEN _ff_score_key >= cutoff::DOUBLE
    WHEN share IS NOT NULL THEN round((_ff_from_here - _ff_here) / _ff_all, 12) < share::DOUBLE
    ELSE round(_ff_from_here / _ff_all, 12) <= 0.5
END AS is_picked
FROM (SELECT *, sum(_ff_w) OVER (ORDER BY _ff_score_key DESC NULLS LAST) AS _ff_from_here,
             sum(_ff_w) OVER (PARTITION BY _ff_score_key) AS _ff_here,
             sum(_ff_w) FILTER (_ff_score_key IS NOT NULL) OVER () AS _ff_all
      FROM query_table(cells));

-- Whether a row counts for each rate or against it: selection, base, tpr, fpr, ppv and accuracy.
CREATE OR REPLACE TEMP MACRO _fair_hits(favorable, selected) AS [
    selected, favorable, CASE WHEN favorable THEN selected END,
    CASE WHEN NOT favorable THEN selected END, CASE WHEN selected THEN favorable END,
    selected = favorable
];

---------------------------------------------------------------------------------------- People
-- Rows of one person tend to agree, so they are worth less than as many strangers. The variance of
-- a rate then needs the product of the weights of every two such rows, summed by their cells.

-- One row per ordered pair of cells that share a person. Reads one row per person and cell:
-- people(_ff_person, _ff_period, _ff_cell, _ff_w, _ff_w2). A null person is nobody else.
CREATE OR REPLACE TEMP MACRO _fair_links(people) AS TABLE
SELECT a._ff_cell AS one, b._ff_cell AS other,
       fsum(a._ff_w * b._ff_w - if(a._ff_cell IS NOT DISTINCT FROM b._ff_cell, a._ff_w2, 0)) AS link
FROM query_table(people) AS a JOIN query_table(people) AS b
    ON a._ff_person = b._ff_person AND a._ff_period IS NOT DISTINCT FROM b._ff_period
GROUP BY ALL;

-- The cells plus _ff_design: for each of `_fair_hits`, how many times the links raise its variance
-- in the cell's group. Reads the cells of `_fair_rates`, each with its own _ff_cell.
CREATE OR REPLACE TEMP MACRO _fair_clustered(cells, links) AS TABLE
WITH _ff_trials AS (
    SELECT _ff_cell, _ff_part, _ff_group, _ff_w, _ff_w2, unnest(range(6)) AS measure,
           unnest(_fair_hits(favorable, selected))::INT AS hit
    FROM query_table(cells) WHERE NOT _ff_synthetic
), _ff_residuals AS (
    SELECT *, hit - _fair_center(sum(_ff_w * hit) OVER rate / sum(_ff_w + 0 * hit) OVER rate)
               AS miss
    FROM _ff_trials WINDOW rate AS (PARTITION BY _ff_part, _ff_group, measure)
), _ff_terms AS (
    SELECT _ff_part, _ff_group, measure, _ff_w2 * miss ** 2 AS alone, 0 AS together
    FROM _ff_residuals
    UNION ALL
    SELECT a._ff_part, a._ff_group, a.measure, 0, link * a.miss * b.miss
    FROM query_table(links) JOIN _ff_residuals AS a ON a._ff_cell IS NOT DISTINCT FROM one
    JOIN _ff_residuals AS b ON b._ff_cell IS NOT DISTINCT FROM other AND a.measure = b.measure
        AND a._ff_part = b._ff_part AND a._ff_group IS NOT DISTINCT FROM b._ff_group
), _ff_effects AS (
    SELECT _ff_part, _ff_group, list(effect ORDER BY measure) AS _ff_design
    FROM (SELECT _ff_part, _ff_group, measure,
                 greatest(1, 1 + sum(together) / nullif(sum(alone), 0)) AS effect
          FROM _ff_terms GROUP BY ALL)
    GROUP BY ALL
)
SELECT c.*, _ff_design FROM query_table(cells) AS c
LEFT JOIN _ff_effects AS e
    ON c._ff_part = e._ff_part AND c._ff_group IS NOT DISTINCT FROM e._ff_group;

----------------------------------------------------------------------------------------- Audit
-- A part is a period, a class or a cut-off, by number. Each part is an audit of its own.
-- `is_named` marks the reference that the caller chose, and is null throughout if there is none.

-- One row per part and group, with a share for each rate. Reads cells(_ff_part, _ff_group,
-- is_unknown, is_named, favorable, selected, _ff_design) with the counts that `_fair_shares`
-- reads. Each rate uses every row that has the values it needs.
CREATE OR REPLACE TEMP MACRO _fair_rates(cells, has_label, has_prediction, min_share) AS TABLE
WITH _ff_trials AS (
    SELECT _ff_part, _ff_group, is_unknown, is_named, _ff_n, _ff_w, _ff_synthetic,
           coalesce(_ff_design[1], 1) AS design, unnest(range(7)) AS measure,
           _ff_w2 * coalesce(unnest(_ff_design), 1) AS _ff_w2,
           unnest(_fair_hits(favorable, selected)[:if(has_prediction, 6, 2)].list_resize(6)
               || [has_label AND favorable IS NULL OR selected IS NULL]) AS hit
    FROM query_table(cells)
), _ff_listed AS (
    SELECT _ff_part, _ff_group, is_unknown, is_named, design, map(list(measure), list(share))
               AS shares
    FROM _fair_shares(
        '_ff_trials', ['_ff_part', '_ff_group', 'is_unknown', 'is_named', 'design', 'measure'])
    GROUP BY ALL
), _ff_named AS (
    SELECT * EXCLUDE (shares), shares[0] AS selection, shares[1] AS base, shares[2] AS tpr,
           shares[3] AS fpr, shares[4] AS ppv, shares[5] AS accuracy, shares[6].n_hits AS n_missing,
           coalesce(shares[0].n, 0) AS n, coalesce(shares[0].n_synthetic, 0) AS n_synthetic
    FROM _ff_listed
), _ff_parts AS (
    SELECT _ff_part, sum(_ff_n / coalesce(_ff_design[1], 1) * (NOT _ff_synthetic)::INT)
                         FILTER (selected IS NOT NULL) AS n_people
    FROM query_table(cells) GROUP BY ALL
)
SELECT * EXCLUDE (design, n_people),
       NOT _fair_is_large((n - n_synthetic) / design, n_people, min_share) AS is_small
FROM _ff_named JOIN _ff_parts USING (_ff_part);

-- Each group beside the groups that it may be held against: their `rival`, its share `b`, and the
-- comparison. Reads shares(_ff_part, _ff_group, is_unknown, is_named, is_small, n, a). Without
-- `every`, the rivals are only those that may become the reference. `is_standard` marks the rows
-- whose rival is the reference.
--
-- The reference is the best large group, unless a small one is further ahead than chance explains:
-- ahead of that group, or of one that is below four fifths of it and would otherwise go unflagged.
CREATE OR REPLACE TEMP MACRO _fair_rivals(shares, every) AS TABLE
WITH _ff_ranked AS (
    SELECT *, count(a.rate) FILTER (NOT is_unknown) OVER part AS n_groups,
           count(a.rate) FILTER (NOT is_unknown AND is_small) OVER part AS n_small,
           row_number() OVER usual = 1 AS is_usual, first(a.rate) OVER usual AS usual_rate,
           a.size > coalesce(if(is_small, max(a.size) FILTER (is_small) OVER ahead,
                                max(a.size) OVER ahead), 0) AS is_largest_yet
    FROM query_table(shares)
    WINDOW part AS (PARTITION BY _ff_part),
           usual AS (PARTITION BY _ff_part ORDER BY is_named DESC, is_unknown,
                     a.rate = 0 NULLS LAST, is_small, a.rate DESC, a.size DESC, _ff_group),
           ahead AS (usual ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), _ff_matched AS (
    SELECT g.*, r._ff_group AS rival, r.a AS b, r.n AS n_rival, r.is_usual AS is_usual_rival
    FROM _ff_ranked AS g LEFT JOIN (
        FROM _ff_ranked
        -- Among many groups, one that is both behind another and smaller adds no evidence.
        WHERE NOT is_unknown AND coalesce(is_named, is_usual
            OR (every OR a.rate > usual_rate) AND (n_groups <= 30 OR is_largest_yet))
    ) AS r USING (_ff_part)
), _ff_led AS (
    SELECT *, is_usual_rival OR bool_or(
        NOT is_unknown AND versus.p_value * n_small < 0.05 AND if(is_usual, a.rate < b.rate,
            round(versus.ratio, 14) < 0.8 AND round(a.rate / usual_rate, 14) >= 0.8)
    ) OVER (PARTITION BY _ff_part, rival) AS may_lead
    FROM _fair_compared('_ff_matched')
)
SELECT *, rival IS NOT DISTINCT FROM _ff_group AS is_self,
       _fair_adjusted(versus.p_value, n_groups * (n_groups - 1) / 2) AS p_adjusted,
       row_number() OVER (PARTITION BY _ff_part, _ff_group ORDER BY may_lead DESC NULLS LAST,
           b.rate DESC, is_usual_rival DESC, b.size DESC, rival) = 1 AS is_standard
FROM _ff_led;

-- One row per part and group: the audit. Reads the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_groups(rates) AS TABLE
WITH _ff_selection AS (
    SELECT _ff_part, _ff_group, is_unknown, is_named, is_small, n, selection AS a
    FROM query_table(rates)
), _ff_compared AS (
    SELECT _ff_part AS part, _ff_group AS id, a, b, versus, is_self, p_adjusted
    FROM _fair_rivals('_ff_selection', false) WHERE is_standard
)
SELECT _ff_part, _ff_group, n, coalesce(a.n_hits, 0) AS n_selected,
       base.rate AS base_rate, a.rate AS selection_rate, versus.ratio AS impact_ratio,
       CASE WHEN NOT is_self THEN versus.p_value END AS p_value,
       CASE WHEN NOT is_self THEN p_adjusted END AS p_adjusted,
       -- Rounding drops the noise of summed weights.
       NOT is_unknown AND round(versus.ratio, 14) < 0.8 AS is_flagged,
       is_self AS is_reference, is_small, n_synthetic, n_missing, is_unknown,
       n * (b.rate - a.rate) * (a.rate < b.rate)::INT + 0 AS shortfall,
       tpr.rate AS tpr, fpr.rate AS fpr, 1 - r.tpr.rate AS fnr, ppv.rate AS ppv,
       accuracy.rate AS accuracy,
       base.low AS base_rate_low, base.high AS base_rate_high,
       a.low AS selection_rate_low, a.high AS selection_rate_high,
       CASE WHEN is_self THEN versus.ratio ELSE versus.low END AS impact_ratio_low,
       CASE WHEN is_self THEN versus.ratio ELSE versus.high END AS impact_ratio_high,
       r.tpr.low AS tpr_low, r.tpr.high AS tpr_high, r.fpr.low AS fpr_low, r.fpr.high AS fpr_high,
       1 - r.tpr.high AS fnr_low, 1 - r.tpr.low AS fnr_high,
       r.ppv.low AS ppv_low, r.ppv.high AS ppv_high,
       r.accuracy.low AS accuracy_low, r.accuracy.high AS accuracy_high
FROM query_table(rates) AS r
JOIN _ff_compared ON _ff_part = part AND _ff_group IS NOT DISTINCT FROM id;

-- One row per pair of known groups. The unprivileged one, u, has the lower base rate.
CREATE OR REPLACE TEMP MACRO _fair_pairs(rates, opportunity_gap) AS TABLE
WITH _ff_ordered AS (
    SELECT *, row_number() OVER (ORDER BY base.rate, selection.rate, _ff_group) AS place
    FROM query_table(rates) WHERE NOT is_unknown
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
       round(versus.ratio, 14) NOT BETWEEN 0.8 AND 1.25 OR (b.rate = 0 AND a.rate > 0)
           AS is_flagged,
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

---------------------------------------------------------------------------------------- Strata

-- One row per stratum and group, with the share selected. Reads the cells of `_fair_rates`, split
-- further by `stratum`.
CREATE OR REPLACE TEMP MACRO _fair_strata(cells) AS TABLE
WITH _ff_trials AS (
    SELECT * REPLACE (_ff_w2 * coalesce(_ff_design[1], 1) AS _ff_w2), selected AS hit
    FROM query_table(cells)
)
FROM _fair_shares('_ff_trials', ['_ff_group', 'is_unknown', 'stratum']);

-- One row per ordered pair of known groups that share a stratum. Reads the rows of `_fair_strata`.
-- The differences are pooled with Mantel and Haenszel's weights and tested with theirs and
-- Cochran's test. Breslow and Day's test asks whether the strata differ. It misleads in thin
-- strata, so `strata_differ` leaves those out, and the widest gap passes over them.
CREATE OR REPLACE TEMP MACRO _fair_conditional(strata) AS TABLE
WITH _ff_tables AS (
    SELECT u._ff_group AS unprivileged, p._ff_group AS privileged, u.stratum,
           u.share.rate - p.share.rate AS gap, 1 / (1 / u.share.total + 1 / p.share.total) AS pull,
           u.share.size AS na, p.share.size AS nb, na + nb AS n,
           u.share.rate * na AS k, k + p.share.rate * nb AS m
    FROM query_table(strata) AS u JOIN query_table(strata) AS p
        ON u.stratum IS NOT DISTINCT FROM p.stratum AND u._ff_group IS DISTINCT FROM p._ff_group
    WHERE u.share.total > 0 AND p.share.total > 0 AND NOT (u.is_unknown OR p.is_unknown)
), _ff_pooled AS (
    SELECT *, abs(na * nb * m * (n - m) / (n * n * (n - 1))) AS variance,
           sum(k * (nb - m + k) / n) OVER pair / sum((na - k) * (m - k) / n) OVER pair AS odds
    FROM _ff_tables WINDOW pair AS (PARTITION BY unprivileged, privileged)
), _ff_expected AS (
    -- The count at which a stratum would have the pooled odds ratio.
    SELECT *, nb - m + odds * (na + m) AS slope,
           CASE WHEN variance > 1e-9 AND odds BETWEEN 1e-9 AND 1e9 THEN 2 * odds * na * m
               / (slope + sqrt(abs(slope ** 2 + 4 * (1 - odds) * odds * na * m))) END AS e
    FROM _ff_pooled
), _ff_misses AS (
    SELECT *, 1 / e + 1 / (na - e) + 1 / (m - e) + 1 / (nb - m + e) AS sharpness,
           (k - e) ** 2 * sharpness AS miss, coalesce(1 / sharpness, variance) < 1 AS is_thin
    FROM _ff_expected
), _ff_sums AS (
    SELECT unprivileged, privileged, weighted_avg(gap, pull) AS pooled,
           1.959963984540054 * sqrt(sum(variance * (pull * n / na / nb) ** 2)) / sum(pull)
               AS margin,
           abs(sum(k - na * m / n)) / sqrt(2 * nullif(sum(variance), 0)) AS deviation,
           sum(miss) AS misses, count(miss) - 1 AS df,
           sum(miss) FILTER (NOT is_thin) AS firm_misses,
           count(miss) FILTER (NOT is_thin) - 1 AS firm_df,
           first({stratum: stratum, gap: gap} ORDER BY is_thin, abs(gap) DESC, stratum) AS widest
    FROM _ff_misses GROUP BY ALL
)
SELECT unprivileged, privileged, pooled AS conditional_parity_difference,
       pooled - margin AS conditional_parity_difference_low,
       pooled + margin AS conditional_parity_difference_high,
       _fair_adjusted(_fair_erfc(deviation), 1) AS conditional_p_value,
       _fair_chi_squared(misses, df) AS homogeneity_p_value,
       (_fair_chi_squared(firm_misses, firm_df) * count(*) OVER () / 2 < 0.05) IS TRUE
           AS strata_differ,
       widest.stratum AS widest_stratum, widest.gap AS widest_stratum_difference
FROM _ff_sums;

---------------------------------------------------------------------------------------- Checks
-- These read the rows of `_fair_groups` for one part, with `is_named`, so a saved audit will do.
-- Each gives the rows that `_fair_verdicts` judges: one per measure and group.

-- A group's ratio is to the reference. Where that passes, but fails against another group that is
-- ahead beyond chance, it is to that group: so no choice of reference can hide a real gap.
CREATE OR REPLACE TEMP MACRO _fair_ratio_checks(groups, least_ratio, min_rows, significant) AS TABLE
WITH _ff_shares AS (
    SELECT _ff_part, _ff_group, is_unknown, is_named, is_small, n,
           _fair_share(selection_rate, selection_rate_low, selection_rate_high) AS a
    FROM query_table(groups) WHERE least_ratio IS NOT NULL
)
SELECT 'impact_ratio' AS measure, _ff_group, is_unknown, n,
       CASE WHEN NOT is_self THEN rival END AS against, round(versus.ratio, 14) AS value,
       if(is_self, value, versus.low) AS low, if(is_self, value, versus.high) AS high,
       least_ratio::DOUBLE AS "limit", value < least_ratio AS is_beyond,
       (significant AND (p_adjusted < 0.05) IS NOT TRUE AND is_beyond) IS TRUE AS is_excused
FROM _fair_rivals('_ff_shares', true)
WHERE is_standard OR n_rival >= min_rows AND versus.p_value < 0.05
QUALIFY row_number() OVER (PARTITION BY _ff_group
    ORDER BY (is_beyond AND NOT is_excused) IS TRUE DESC, is_standard DESC, value, rival) = 1;

-- A group's difference is to the highest group. `limits` maps the measures to theirs.
CREATE OR REPLACE TEMP MACRO _fair_gap_checks(groups, limits, min_rows) AS TABLE
WITH _ff_spreads AS (
    SELECT _ff_group, is_unknown, n, {rate: tpr, low: tpr_low, high: tpr_high} AS t,
           {rate: fpr, low: fpr_low, high: fpr_high} AS f,
           {rate: ppv, low: ppv_low, high: ppv_high} AS p,
           {rate: selection_rate, low: selection_rate_low, high: selection_rate_high} AS s,
           {rate: (tpr + fpr) / 2,
            low: (tpr + fpr - sqrt((tpr - tpr_low) ** 2 + (fpr - fpr_low) ** 2)) / 2,
            high: (tpr + fpr + sqrt((tpr_high - tpr) ** 2 + (fpr_high - fpr) ** 2)) / 2} AS o
    FROM query_table(groups)
), _ff_rates AS (
    SELECT _ff_group, is_unknown, n, unnest(range(7)) AS side, unnest([s, t, f, p, o, t, f]) AS a,
           unnest(['demographic_parity', 'equal_opportunity', 'predictive_equality',
                   'predictive_parity', 'average_odds', 'equalized_odds', 'equalized_odds'])
               || '_difference' AS measure
    FROM _ff_spreads
), _ff_matched AS (
    SELECT *, first(a) OVER best AS b, first(_ff_group) OVER best AS rival,
           limits[measure]::DOUBLE AS "limit"
    FROM _ff_rates WHERE limits[measure] IS NOT NULL
    WINDOW best AS (PARTITION BY side
        ORDER BY is_unknown, n < min_rows, a.rate DESC NULLS LAST, n DESC, _ff_group)
)
SELECT measure, _ff_group, is_unknown, n,
       CASE WHEN rival IS DISTINCT FROM _ff_group THEN rival END AS against,
       round(a.rate - b.rate, 14) AS value,
       if(against IS NULL, value, value - _fair_slack(a, b)) AS low,
       if(against IS NULL, value, value + _fair_slack(b, a)) AS high,
       "limit", -value > "limit" AS is_beyond, false AS is_excused
FROM _ff_matched
QUALIFY row_number() OVER (PARTITION BY measure, _ff_group
    ORDER BY is_beyond IS TRUE DESC, value NULLS FIRST, side) = 1;

-- A group's difference is its widest to any other. Reads the rows of `_fair_conditional` too. Where
-- the strata differ, pooling could cancel their gaps, so the widest stratum is held to the limit.
CREATE OR REPLACE TEMP MACRO _fair_strata_checks(groups, conditional, most, min_rows) AS TABLE
WITH _ff_gaps AS (
    SELECT unprivileged, privileged,
           if(strata_differ, widest_stratum_difference, conditional_parity_difference) AS gap,
           CASE WHEN NOT strata_differ THEN conditional_parity_difference_low END AS low,
           CASE WHEN NOT strata_differ THEN conditional_parity_difference_high END AS high
    FROM query_table(conditional)
    JOIN query_table(groups) ON privileged IS NOT DISTINCT FROM _ff_group
    WHERE n >= min_rows
)
SELECT 'conditional_parity_difference' AS measure, _ff_group, is_unknown, n, privileged AS against,
       round(gap, 14) AS value, low, high, most::DOUBLE AS "limit", -value > most AS is_beyond,
       false AS is_excused
FROM query_table(groups) LEFT JOIN _ff_gaps ON unprivileged IS NOT DISTINCT FROM _ff_group
WHERE most IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY _ff_group ORDER BY value, privileged) = 1;

-- A group's impact ratio, against the least that chance explains given the `earlier` audit. It must
-- have fallen from its earlier ratio to today's reference, and from its earlier impact ratio too,
-- which is lower if the reference has changed. All the pairs share a 1% chance of a false alarm: a
-- baseline serves for many nights, and may itself be a lucky draw.
CREATE OR REPLACE TEMP MACRO _fair_baseline_checks(groups, earlier) AS TABLE
WITH _ff_then AS (
    SELECT _ff_group AS known, n AS n_then, is_small AS was_small, is_unknown AS was_unknown,
           impact_ratio AS ratio_then, impact_ratio_low AS least_then,
           {rate: selection_rate, low: selection_rate_low, high: selection_rate_high} AS a
    FROM query_table(earlier)
), _ff_joined AS (
    SELECT *, first(a) OVER best AS b, first(_ff_group) OVER best AS rival,
           count(impact_ratio) FILTER (NOT is_unknown) OVER () AS n_groups,
           sum(n) OVER () AS n_all, sum(n_then) OVER () AS n_all_then
    FROM query_table(groups) FULL JOIN _ff_then ON _ff_group IS NOT DISTINCT FROM known
    WINDOW best AS (ORDER BY is_reference DESC NULLS LAST)
), _ff_limits AS (
    SELECT *, _fair_z(0.01 / greatest(n_groups * (n_groups - 1), 2)) / 1.959963984540054 AS stretch,
           {rate: impact_ratio, high: impact_ratio_high} AS tonight,
           {rate: ratio_then, low: least_then} AS own,
           {rate: a.rate / nullif(b.rate, 0), low: _fair_least_ratio(a, b)} AS paired,
           -- A handful passes any test, so a group that has shrunk to one is as good as gone.
           is_small AND NOT was_small AND n / n_all < n_then / n_all_then / 4 AS has_dwindled
    FROM _ff_joined
)
SELECT 'baseline' AS measure, coalesce(_ff_group, known) AS _ff_group,
       coalesce(is_unknown, was_unknown) AS is_unknown,
       if(has_dwindled, n_then, coalesce(n, n_then)) AS n,
       CASE WHEN NOT is_reference THEN rival END AS against, impact_ratio AS value,
       impact_ratio_low AS low, impact_ratio_high AS high,
       CASE WHEN ratio_then IS NOT NULL AND impact_ratio_high IS NOT NULL THEN greatest(0, least(
           own.rate - stretch * _fair_slack(own, tonight),
           paired.rate - stretch * _fair_slack(paired, tonight)
       )) END AS "limit",
       round(value - "limit", 14) < 0 OR if(has_dwindled, NULL, false) AS is_beyond,
       -- Small groups come and go.
       is_beyond IS NULL AND is_small IS NOT FALSE AND was_small IS NOT FALSE AS is_excused
FROM _ff_limits;

-- One row per measure and known group, with its `status`, and whether it `stops` the job. A check
-- that cannot be made stops it too, unless the group is too small to count. Where no two groups
-- could be compared, every row stops it.
CREATE OR REPLACE TEMP MACRO _fair_verdicts(checks, min_rows) AS TABLE
WITH _ff_judged AS (
    SELECT *, n < min_rows OR is_excused OR is_unknown AS is_let_through,
           NOT is_let_through AND is_beyond IS NOT NULL AS is_judged,
           bool_or(NOT is_unknown AND n >= min_rows AND is_beyond IS NOT NULL
               AND against IS NOT NULL)
               OVER (PARTITION BY measure) AS is_made
    FROM query_table(checks)
    QUALIFY NOT is_unknown OR bool_and(is_unknown) OVER ()
)
SELECT measure, _ff_group, against, n, value, low, high, "limit",
       CASE WHEN NOT (is_judged AND is_made) THEN 'too few' WHEN is_beyond THEN 'fail'
           ELSE 'pass' END
           AS status,
       NOT is_made OR NOT is_let_through AND status <> 'pass' AS stops
FROM _ff_judged;

------------------------------------------------------------------------------ A table, audited
-- Binding a step takes longer than running it on the counts. So an optional step is chosen by
-- name, with query_table(if(...)), and DuckDB never looks at the one that is not chosen.

-- A struct as text that ignores the order of its fields and their spelling. Null for anything else.
CREATE OR REPLACE TEMP MACRO _fair_fields(fields) AS list_sort(list_transform(
    map_entries(try_cast(fields AS MAP(VARCHAR, VARCHAR))),
    lambda field: [lower(field.key), _fair_outcome(field.value)]
));

-- Whether a group is `reference`: a value or, with several `sensitive` columns, a struct of them.
CREATE OR REPLACE TEMP MACRO _fair_is_named(fields, sensitive, reference) AS
    _fair_fields(fields) IS NOT DISTINCT FROM
        coalesce(_fair_fields(reference), [[lower(sensitive[1]), _fair_outcome(reference)]]);

-- The scan of a table in plain SQL, as the cells of `_fair_rates`, with _ff_stratum and _ff_period.
-- An option that is null reads some other column, and ignores it.
CREATE OR REPLACE TEMP MACRO _fair_cells_of(
    tbl, sensitive, label, favorable, prediction, score, cutoff, top, weight, count, person, strata,
    dated, period, reference, unknown
) AS TABLE
WITH _ff_each AS NOT MATERIALIZED (
    -- The union supplies is_synthetic to a table that lacks it.
    SELECT *, 1 AS _ff_rows
    FROM (FROM query_table(tbl) UNION ALL BY NAME SELECT NULL AS is_synthetic WHERE false)
), _ff_counted AS (
    -- Where the columns have few values, counting first spares the work below for every row.
    SELECT COLUMNS(list_distinct(
               sensitive || [label, prediction, count, strata, dated, 'is_synthetic'])),
           count(*) AS _ff_rows
    FROM _ff_each GROUP BY ALL
), _ff_read AS (
    SELECT COLUMNS(sensitive),
           if(coalesce(label, prediction) IS NULL, NULL,
              COLUMNS([coalesce(label, prediction, score)])) AS _ff_label,
           if(prediction IS NULL, NULL, COLUMNS([coalesce(prediction, label, score)]))
               AS _ff_prediction,
           if(score IS NULL OR prediction IS NOT NULL, NULL,
              nullif(COLUMNS([coalesce(score, sensitive[1])])::VARCHAR::DOUBLE, 'nan'))
               AS _ff_score_key,
           if(person IS NULL, NULL, COLUMNS([coalesce(person, sensitive[1])])) AS _ff_person,
           if(strata IS NULL, NULL, COLUMNS([coalesce(strata, sensitive[1])])) AS _ff_stratum,
           CASE WHEN dated IS NULL THEN NULL
                WHEN period IS NULL THEN COLUMNS([coalesce(dated, sensitive[1])])
                ELSE cast_to_type(date_trunc(period::VARCHAR,
                                             COLUMNS([coalesce(dated, sensitive[1])])::TIMESTAMP),
                                  COLUMNS([coalesce(dated, sensitive[1])]))
           END AS _ff_period,
           coalesce(is_synthetic::BOOLEAN, false) AS _ff_synthetic,
           _ff_rows * _fair_amount('count', count, COLUMNS([coalesce(count, sensitive[1])]))
               AS _ff_n,
           _fair_amount('weight', weight, COLUMNS([coalesce(weight, sensitive[1])])) AS _ff_w
    FROM query_table(if(coalesce(weight, score, person) IS NULL, '_ff_counted', '_ff_each'))
), _ff_scanned AS (
    SELECT * EXCLUDE (_ff_n, _ff_w), sum(_ff_n) AS _ff_n, sum(_ff_n * _ff_w) AS _ff_w,
           sum(_ff_n * _ff_w * _ff_w) AS _ff_w2
    FROM _ff_read WHERE CASE
        WHEN _ff_n % 1 <> 0 THEN error('count must be a whole number, 0 or more, in every row')
        WHEN coalesce(cutoff, top) IS NOT NULL AND (score IS NULL OR prediction IS NOT NULL)
            THEN error('cutoff and select need a score, and no prediction')
        WHEN top <= 0 OR top >= 1 OR top + cutoff IS NOT NULL
            THEN error('select must be between 0 and 1, and have no cutoff beside it')
        ELSE _ff_n > 0 END
    GROUP BY ALL
), _ff_scored AS (
    SELECT * EXCLUDE (_ff_score_key, is_picked, _ff_n, _ff_w, _ff_w2),
           is_picked::INT AS _ff_score_key,
           sum(_ff_n) AS _ff_n, sum(_ff_w) AS _ff_w, sum(_ff_w2) AS _ff_w2
    FROM _fair_picked('_ff_scanned', cutoff, top) GROUP BY ALL
), _ff_people AS (
    SELECT *, row(*COLUMNS(* EXCLUDE (_ff_person, _ff_n, _ff_w, _ff_w2))) AS _ff_cell
    FROM query_table(if(score IS NULL, '_ff_scanned', '_ff_scored'))
), _ff_cells AS (
    SELECT * EXCLUDE (_ff_person, _ff_n, _ff_w, _ff_w2),
           sum(_ff_n) AS _ff_n, sum(_ff_w) AS _ff_w, sum(_ff_w2) AS _ff_w2
    FROM _ff_people GROUP BY ALL
), _ff_spelled AS (
    -- A label with a cut-off goes on as true or false.
    SELECT COLUMNS('^_ff_'), _ff_prediction AS prediction,
           if(_fair_is_cut(_ff_label, favorable), _fair_past(_ff_label, favorable)::VARCHAR,
              _ff_label::VARCHAR) AS _ff_text,
           if(_fair_is_cut(_ff_label, favorable), ['1.0'], _fair_outcomes(favorable))
               AS wanted_outcomes
    FROM _fair_grouped('_ff_cells', sensitive)
), _ff_labelled AS (
    SELECT *, _ff_text AS label, _fair_outcome(_ff_text) AS outcome,
           _fair_is_unknown(_ff_words, unknown) AS is_unknown
    FROM _ff_spelled
), _ff_checked AS (
    SELECT *, list_contains(wanted_outcomes, outcome) AS _ff_favorable FROM _ff_labelled
    QUALIFY CASE WHEN NOT bool_or(_ff_favorable) OVER ()
        AND min(outcome) OVER () < max(outcome) OVER ()
                 THEN error('no label is favorable: check the favorable value') ELSE true END
), _ff_predicted AS (
    FROM _fair_decided('_ff_checked')
    WHERE if(refusal IS NULL, true, error('prediction ' || refusal))
), _ff_unpredicted AS (
    SELECT *, if(score IS NULL, _ff_favorable, _ff_score_key = 1) AS selected FROM _ff_checked
), _ff_ranked AS (
    -- A risk score would turn the verdict round. The decision's AUC is half of 1 + TPR - FPR.
    SELECT *, sum(_ff_n) FILTER (_ff_favorable AND selected IS NOT NULL) OVER () AS _ff_p,
           sum(_ff_n) FILTER (NOT _ff_favorable AND selected IS NOT NULL) OVER () AS _ff_u
    FROM _ff_unpredicted
    QUALIFY if((sum(_ff_n * (_ff_favorable AND selected)::INT) OVER () / _ff_p
                   - sum(_ff_n * (NOT _ff_favorable AND selected)::INT) OVER () / _ff_u) / 2
                   < -3 * sqrt((_ff_p + _ff_u + 1) / (12 * _ff_p * _ff_u)),
               error('score is lower for favorable rows, and higher must mean more favorable'), true)
), _ff_decisions AS (
    SELECT _ff_cell, _ff_group, _ff_period, _ff_stratum, is_unknown, _ff_favorable AS favorable,
           selected, _ff_synthetic, _ff_n, _ff_w, _ff_w2,
           if(dated IS NULL, 0, dense_rank() OVER (ORDER BY _ff_period)) AS _ff_part
    FROM query_table(if(prediction IS NULL,
        if(score IS NULL OR label IS NULL, '_ff_unpredicted', '_ff_ranked'), '_ff_predicted'))
    QUALIFY if((score IS NULL OR prediction IS NOT NULL)
                   AND bool_and(selected) OVER () AND bool_or(selected IS NULL) OVER (),
               error('every decision is favorable or blank. If a blank means no, fill it in'), true)
), _ff_unnamed AS (SELECT *, NULL::BOOLEAN AS is_named FROM _ff_decisions),
_ff_named AS (
    SELECT *, _fair_is_named(_ff_group, sensitive, reference) AS is_named FROM _ff_decisions
    QUALIFY if(bool_or(is_named AND NOT is_unknown) OVER (), true,
               error('reference is not a known group. With several columns, pass a struct'))
), _ff_ready AS (FROM query_table(if(reference IS NULL, '_ff_unnamed', '_ff_named'))),
_ff_links AS (FROM _fair_links('_ff_people')),
_ff_strangers AS (SELECT *, NULL::DOUBLE[] AS _ff_design FROM _ff_ready),
_ff_clustered AS (FROM _fair_clustered('_ff_ready', '_ff_links'))
FROM query_table(if(person IS NULL, '_ff_strangers', '_ff_clustered'));

-- The rows of `_fair_conditional` for those cells. Spellings of a stratum are one stratum.
CREATE OR REPLACE TEMP MACRO _fair_conditional_of(cells) AS TABLE
WITH _ff_owned AS (
    SELECT _ff_stratum AS stratum, _ff_group AS _ff_owner, is_unknown, selected, _ff_design,
           _ff_synthetic, _ff_n, _ff_w, _ff_w2
    FROM query_table(cells)
), _ff_split AS (
    SELECT * REPLACE (_ff_owner AS _ff_group, struct_extract(_ff_group, 'stratum') AS stratum)
    FROM _fair_grouped('_ff_owned', ['stratum'])
), _ff_strata AS (FROM _fair_strata('_ff_split'))
FROM _fair_conditional('_ff_strata');

-- One row per group: its rates, its impact ratio, their intervals, and whether it could be chance.
-- With `over`, one per period and group.
CREATE OR REPLACE TEMP MACRO fair_audit(
    tbl, sensitive, label := NULL, favorable := 1, prediction := NULL, weight := NULL,
    min_share := 0.01, reference := NULL, unknown := NULL, count := NULL, person := NULL,
    score := NULL, cutoff := NULL, "select" := NULL, "over" := NULL, period := NULL
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, cutoff, "select",
                        weight, count, person, NULL, "over", period, reference, unknown)
), _ff_rates AS (
    FROM _fair_rates('_ff_cells', label IS NOT NULL, coalesce(prediction, score) IS NOT NULL,
                     min_share)
), _ff_groups AS (FROM _fair_groups('_ff_rates')),
_ff_whole AS (
    SELECT unnest(_ff_group), * EXCLUDE (_ff_part, _ff_group) FROM _ff_groups ORDER BY _ff_group
), _ff_periods AS (
    -- The struct gives the period its column's name.
    SELECT unnest(cast_to_type(row(_ff_period), _ff_heading)), unnest(_ff_group),
           g.* EXCLUDE (_ff_part, _ff_group)
    FROM _ff_groups AS g JOIN (SELECT DISTINCT _ff_part, _ff_period FROM _ff_cells) USING (_ff_part)
    LEFT JOIN (SELECT struct_pack(*COLUMNS([coalesce("over", sensitive[1])])) AS _ff_heading
               FROM query_table(tbl) LIMIT 0) ON true
    ORDER BY _ff_period, _ff_group
)
FROM query_table(if("over" IS NULL, '_ff_whole', '_ff_periods'));

-- One row per pair of known groups: the ratio and the differences of their rates.
CREATE OR REPLACE TEMP MACRO fair_pairs(
    tbl, sensitive, label := NULL, favorable := 1, prediction := NULL, weight := NULL,
    opportunity_gap := 0.1, unknown := NULL, count := NULL, person := NULL, score := NULL,
    cutoff := NULL, "select" := NULL, strata := NULL
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, cutoff, "select",
                        weight, count, person, strata, NULL, NULL, NULL, unknown)
), _ff_rates AS (
    FROM _fair_rates('_ff_cells', label IS NOT NULL, coalesce(prediction, score) IS NOT NULL, 0)
), _ff_pairs AS (FROM _fair_pairs('_ff_rates', opportunity_gap)),
_ff_within AS (
    SELECT p.*, c.* EXCLUDE (unprivileged, privileged)
    FROM _ff_pairs AS p LEFT JOIN _fair_conditional_of('_ff_cells') AS c
        ON p.unprivileged IS NOT DISTINCT FROM c.unprivileged
        AND p.privileged IS NOT DISTINCT FROM c.privileged
)
FROM query_table(if(strata IS NULL, '_ff_pairs', '_ff_within'))
ORDER BY disparate_impact, unprivileged, privileged;

-- The rows that fail a check, or with `every`, one row per measure and group. `baseline` is a
-- table, view or file that holds the result of an earlier `fair_audit`.
CREATE OR REPLACE TEMP MACRO fair_check(
    tbl, sensitive, label := NULL, favorable := 1, prediction := NULL, weight := NULL,
    min_share := 0.01, reference := NULL, unknown := NULL, count := NULL, person := NULL,
    score := NULL, cutoff := NULL, "select" := NULL, strata := NULL, impact_ratio := 0.8,
    demographic_parity_difference := NULL, conditional_parity_difference := NULL,
    equal_opportunity_difference := NULL, predictive_equality_difference := NULL,
    average_odds_difference := NULL, equalized_odds_difference := NULL,
    predictive_parity_difference := NULL, baseline := NULL, min_rows := 0, significant := false,
    every := false
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, cutoff, "select",
                        weight, count, person, strata, NULL, NULL, reference, unknown)
), _ff_rates AS (
    FROM _fair_rates('_ff_cells', label IS NOT NULL, coalesce(prediction, score) IS NOT NULL,
                     min_share)
), _ff_groups AS (
    SELECT *, CASE WHEN reference IS NOT NULL THEN is_reference END AS is_named
    FROM _fair_groups('_ff_rates')
), _ff_conditional AS (FROM _fair_conditional_of('_ff_cells') WHERE strata IS NOT NULL),
_ff_today AS (SELECT unnest(_ff_group), * EXCLUDE (_ff_group) FROM _ff_groups),
_ff_saved AS (
    SELECT struct_pack(*COLUMNS(sensitive)) AS _ff_saved, *
    FROM query_table(coalesce(baseline, '_ff_today'))
), _ff_earlier AS (
    SELECT if(g._ff_part IS NULL, _ff_saved, g._ff_group) AS _ff_group,
           s.* REPLACE (try_cast(s.n AS BIGINT) AS n)  -- A sensitive column may have that name.
    FROM _ff_saved AS s LEFT JOIN _ff_groups AS g
        ON _fair_fields(_ff_saved) IS NOT DISTINCT FROM _fair_fields(g._ff_group)
), _ff_limits AS (
    SELECT [impact_ratio, demographic_parity_difference, conditional_parity_difference,
            equal_opportunity_difference, predictive_equality_difference, average_odds_difference,
            equalized_odds_difference, predictive_parity_difference]::DOUBLE[] AS limits
), _ff_checks AS (
    FROM _fair_ratio_checks('_ff_groups', impact_ratio, min_rows, significant)
    UNION ALL FROM _fair_gap_checks('_ff_groups', MAP {
        'demographic_parity_difference': demographic_parity_difference,
        'equal_opportunity_difference': equal_opportunity_difference,
        'predictive_equality_difference': predictive_equality_difference,
        'average_odds_difference': average_odds_difference,
        'equalized_odds_difference': equalized_odds_difference,
        'predictive_parity_difference': predictive_parity_difference
    }, min_rows)
    UNION ALL
    FROM _fair_strata_checks('_ff_groups', '_ff_conditional', conditional_parity_difference,
                             min_rows)
    UNION ALL FROM _fair_baseline_checks('_ff_groups', '_ff_earlier') WHERE baseline IS NOT NULL
)
SELECT unnest(_ff_group), * EXCLUDE (_ff_group)
FROM (
    FROM _fair_verdicts('_ff_checks', min_rows)
    UNION ALL BY NAME  -- An empty table must not pass for want of rows to fail.
    SELECT 'impact_ratio' AS measure, 0::BIGINT AS n, 'too few' AS status, true AS stops
    FROM _ff_limits WHERE CASE
        WHEN list_min(limits) < 0 OR list_max(limits) > 1
            THEN error('a limit must be between 0 and 1')
        WHEN list_count(limits) = 0 AND baseline IS NULL THEN error('there is nothing to check')
        WHEN baseline IS NOT NULL AND EXISTS (FROM _ff_groups WHERE n_synthetic > 0)
            THEN error('a baseline compares real rows: check a view without the synthetic ones')
        ELSE NOT EXISTS (FROM _ff_groups) END
)
WHERE every OR stops
ORDER BY measure, _ff_group;
