-- fairframe's macros. In a DuckDB shell:
--
--     .read sql/fairframe.sql
--     FROM fair_plan('loans', ['race', 'sex'], 'approved', 1);
--
-- 'loans' is a table, a view or a file. One scan counts its rows; the rest is arithmetic on those
-- counts. Macros that start with _fair are the steps, and the Python library runs the same ones.
-- Working columns start with _ff, to keep clear of the table's own. DuckDB 1 needs each window in a
-- file to have a name of its own. A group is a number or a struct, so it equals itself even where
-- one of its values is null.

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
CREATE OR REPLACE TEMP MACRO _fair_says_unknown(word) AS regexp_full_match(
    translate(word, '_-', '  '),
    '[?]|unk|n/a|missing|null|withheld|opt(ed)? ?out|no (answer|response|data|information)|'
    || '([a-z]+ )?(unknown(/invalid)?|(not |un)(known|available|stated|specified|reported|provided'
    || '|recorded|disclosed|declared|answered|collected|given|indicated|(self )?identified)'
    || '( by .*)?)|(i |patient )?(decline|declined|refuse|refused)|'
    || '(i )?(decline|declined|refuse|refused|(prefer|prefers|choose|chose|would rather|rather) not'
    || '|(do not|did not|does not|don.t|didn.t)( wish| want)?) (to )?'
    || '(say|answer|state|disclose|declare|respond|specify|provide|report|(self.)?identify)( .*)?'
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

-- One row per subgroup, with the rows to `add` and the weight that is `wanted`. Reads
-- subgroups(_ff_group, class, side, n, w, is_unknown, given), which has every class of every group.
-- `w` is the weight of the `n` rows. With a favorable label, class 1 is that `side`.
-- `rule` is 'overall', 'max' or 'equal_size'; any other means the ratio in `given`. The rule sets an
-- `aim` for each class, and a group grows until its classes are in the proportions of those.
-- The nudges keep floating point from pushing a whole number up by a row.
CREATE OR REPLACE TEMP MACRO _fair_targets(subgroups, rule, min_share) AS TABLE
WITH _ff_sums AS (
    SELECT *, sum(n) OVER of_group AS group_n, sum(w) OVER of_group AS group_w,
           min(n) OVER of_group AS least_n, min(w) OVER of_group AS least_w,
           sum(w * (class = 1)::INT) OVER of_group
               / nullif(sum(w * (class = 0)::INT) OVER of_group, 0) AS imbalance_ratio,
           sum(w) FILTER (NOT is_unknown) OVER of_class AS class_w,
           -- A few rows that some group lacks, such as typos, would make the others grow manyfold.
           count(*) OVER of_group > 2 AND sum(n) OVER of_class < 10
               AND bool_or(n < 2 AND NOT is_unknown) OVER of_class AS is_stray,
           _fair_is_large(group_n, sum(n) OVER (), min_share) AS is_large,
           rule IN ('max', 'equal_size') AS has_reference
    FROM query_table(subgroups)
    WINDOW of_group AS (PARTITION BY _ff_group), of_class AS (PARTITION BY class)
), _ff_standard AS (
    SELECT *, first({id: _ff_group, w: w}) OVER (PARTITION BY class ORDER BY
        is_unknown,
        least_w > 0 DESC,
        -- A ratio that rests on a handful of rows is mostly chance.
        rule = 'max' AND is_large AND least_n >= 10 DESC,
        rule = 'max' AND is_large DESC,
        CASE WHEN rule = 'max' THEN imbalance_ratio END DESC,
        group_w DESC,
        _ff_group
    ) AS best
    FROM _ff_sums
), _ff_aims AS (
    SELECT *, nullif(CASE WHEN is_unknown OR is_stray THEN NULL
                          WHEN has_reference THEN best.w
                          WHEN rule = 'overall' THEN class_w
                          WHEN given IS NOT NULL THEN if(class = 1, given, 1) END, 0) AS aim
    FROM _ff_standard
), _ff_wanted AS (
    SELECT *, count(aim) OVER aimed_together > 1 AS has_target,
           CASE WHEN has_target THEN aim / sum(aim) OVER aimed_together END AS target_share,
           CASE WHEN has_target
               THEN aim * if(rule = 'equal_size', 1, max(w / aim) OVER aimed_together) END AS wanted,
           'left alone: ' || CASE
               WHEN is_unknown THEN 'not a known group'
               WHEN is_stray THEN 'too rare a class'
               WHEN wanted IS NULL AND has_reference THEN 'no group has both labels'
               WHEN wanted IS NULL THEN 'no target ratio'
               WHEN wanted > w * (1 + 1e-14) AND (n < 2 OR w = 0)
                   THEN concat_ws(' ', 'fewer than 2', side, 'rows')
           END AS note
    FROM _ff_aims WINDOW aimed_together AS (PARTITION BY _ff_group)
)
SELECT _ff_group, class, side, n, w, is_unknown, w / nullif(group_w, 0) AS share, target_share,
       aim, wanted, note,
       -- It takes two classes to be in proportion.
       if(note IS NULL AND sum((note IS NULL)::INT) OVER (PARTITION BY _ff_group) > 1,
          greatest(0, ceil(wanted * (n / nullif(w, 0)) * (1 - 1e-14)) - n), 0)::BIGINT AS "add",
       has_reference AND has_target AND _ff_group IS NOT DISTINCT FROM best.id AS is_reference
FROM _ff_wanted;

-- Such targets for a favorable label, as one row per group.
CREATE OR REPLACE TEMP MACRO _fair_sides(targets) AS TABLE
SELECT _ff_group, good.n AS n_favorable, bad.n AS n_unfavorable,
       good.w / nullif(bad.w, 0) AS imbalance_ratio, good.aim / nullif(bad.aim, 0) AS target_ratio,
       good."add" AS add_favorable, bad."add" AS add_unfavorable, good.is_reference,
       coalesce(good.note, bad.note) AS note
FROM (SELECT _ff_group, arg_max(subgroup, class) AS good, arg_min(subgroup, class) AS bad
      FROM query_table(targets) AS subgroup GROUP BY _ff_group);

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
), _ff_subgroups AS (
    SELECT _ff_group, is_unknown, class, side,
           coalesce(sum(_ff_n) FILTER (own = class), 0)::BIGINT AS n,
           coalesce(fsum(_ff_w) FILTER (own = class), 0) AS w,
           CASE WHEN target::VARCHAR IN ('max', 'overall', 'equal_size') THEN NULL
                WHEN try_cast(target AS DOUBLE) > 0 THEN try_cast(target AS DOUBLE)
                ELSE error('target must be overall, max, equal_size or a positive number')
           END AS given
    FROM (SELECT COLUMNS('^_ff_'), _fair_is_unknown(_ff_words, unknown) AS is_unknown,
                 _fair_is(_ff_label, favorable)::INT AS own
          FROM _fair_grouped('_ff_cells', sensitive)),
         (VALUES (0, 'unfavorable'), (1, 'favorable')) AS sides(class, side)
    GROUP BY _ff_group, is_unknown, class, side
    QUALIFY CASE WHEN sum(n * class) OVER () > 0 THEN true
                 ELSE error('no label is favorable: check the favorable value') END
), _ff_targets AS (FROM _fair_targets('_ff_subgroups', target::VARCHAR, min_share))
SELECT unnest(_ff_group), * EXCLUDE (_ff_group) FROM _fair_sides('_ff_targets') ORDER BY _ff_group;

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
           sum(_ff_n)::BIGINT AS n, greatest(sum(_ff_n * hit::INT), 0)::BIGINT AS n_hits
    FROM query_table(trials) WHERE hit IS NOT NULL GROUP BY ALL
), _ff_centered AS (
    -- Counts that are estimated from probabilities can fall below 0.
    SELECT * REPLACE (least(greatest(hits, 0), total) AS hits),
           CASE WHEN total > 0 THEN least(greatest(hits, 0), total) / total END AS rate,
           _fair_center(real_hits / real_total) AS c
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
    hits: hits, total: total, size: size, n: n, n_hits: n_hits
} AS share
FROM _ff_margins;

-- The share of the other outcome.
CREATE OR REPLACE TEMP MACRO _fair_opposite(a) AS
    {rate: 1 - a.rate, low: 1 - a.high, high: 1 - a.low};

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

-- a's rate over b's, with that interval. Null where b's rate is 0.
CREATE OR REPLACE TEMP MACRO _fair_ratio(a, b) AS {
    rate: a.rate / nullif(b.rate, 0), low: CASE WHEN b.rate > 0 THEN _fair_least_ratio(a, b) END,
    high: 1 / nullif(_fair_least_ratio(b, a), 0)
};

-- Rows with two shares, `a` and `b`, plus their `ratio` and a two-sided `p_value`. The test is
-- Fisher's exact one until the count's variance passes 100, then a G-test with Yates' correction.
-- (DuckDB 1 mixes up the columns that list_reduce captures.)
CREATE OR REPLACE TEMP MACRO _fair_compared(shares) AS TABLE
WITH _ff_counts AS (
    SELECT *, round(a.size) AS na, round(b.size) AS nb, round(a.rate * na) AS k,
           k + round(b.rate * nb) AS m
    FROM query_table(shares)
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
    SELECT *, CASE WHEN variance <= 100 THEN list_sum([
               exp(margins - other) FOR other IN [
                   lgamma(i + 1) + lgamma(na - i + 1) + lgamma(m - i + 1) + lgamma(nb - m + i + 1)
                   FOR i IN generate_series(greatest(0, m - nb, mean - span)::BIGINT,
                                            least(na, m, mean + span)::BIGINT)
               ] IF other >= rarity - 1e-7
           ] || [0]) END AS exact,
           CASE WHEN variance > 100 THEN sqrt(abs(
               yates * ln(yates / mean) + (na - yates) * ln((na - yates) / (na - mean))
               + (m - yates) * ln((m - yates) / (m - mean))
               + (nb - m + yates) * ln((nb - m + yates) / (nb - m + mean))
           )) END AS deviation
    FROM _ff_ranges
)
-- One division of whole numbers, so that 48 in 100 against 60 in 100 is exactly 0.8.
SELECT *, struct_update(_fair_ratio(a, b), rate := a.hits * b.total / nullif(a.total * b.hits, 0))
           AS ratio,
       if(exact > 1 OR deviation < 1e-6, 1, coalesce(exact, _fair_erfc(deviation))) AS p_value
FROM _ff_tests;

-- Bonferroni's correction. The reference is picked after the fact, so every pair of groups counts.
CREATE OR REPLACE TEMP MACRO _fair_adjusted(p, tests) AS
    CASE WHEN p * tests > 1 THEN 1 WHEN p IS NOT NULL THEN p * greatest(tests, 1) END;

-- The pairs among so many groups.
CREATE OR REPLACE TEMP MACRO _fair_n_pairs(n) AS n * (n - 1) / 2;

-- Whether the share p of n rows is above the share q of m by four standard errors, which chance
-- does once in 30,000. On Anscombe's scale, a share's error does not depend on the share.
CREATE OR REPLACE TEMP MACRO _fair_angle(p, n) AS 2 * asin(sqrt((p * n + 0.375) / (n + 0.75)));
CREATE OR REPLACE TEMP MACRO _fair_is_above(p, n, q, m) AS
    _fair_angle(p, n) - _fair_angle(q, m) > 4 * sqrt(1 / (n + 0.5) + 1 / (m + 0.5));

CREATE OR REPLACE TEMP MACRO _fair_from_to(earlier, later) AS
    format(' went from {:.1f}% to {:.1f}%', 100 * earlier, 100 * later);

-- How far below a's rate less b's its 95% interval reaches (Newcombe). Swap them for how far above.
CREATE OR REPLACE TEMP MACRO _fair_slack(a, b) AS
    sqrt((a.rate - a.low) ** 2 + (b.high - b.rate) ** 2);

------------------------------------------------------------------------------------- Decisions

-- The cells plus `outcome`, their `label` as plain text, and whether it is `favorable`: one of the
-- `wanted_outcomes`. If none is `wanted`, that is 1 in a label of 0 and 1, and nothing in any other.
CREATE OR REPLACE TEMP MACRO _fair_meanings(cells, wanted) AS TABLE
WITH _ff_worded AS (SELECT *, _fair_outcome(label) AS outcome FROM query_table(cells))
SELECT *, CASE WHEN wanted IS NOT NULL THEN _fair_outcomes(wanted)
               WHEN ['0.0', '1.0'] @> outcomes THEN ['1.0'] ELSE [] END AS wanted_outcomes,
       CASE WHEN wanted_outcomes <> [] THEN list_contains(wanted_outcomes, outcome) END AS favorable
FROM _ff_worded, (SELECT list_distinct(list(outcome)) AS outcomes FROM _ff_worded);

-- Tells 1 from true and from yes, which `_fair_outcome` does not.
CREATE OR REPLACE TEMP MACRO _fair_style(v) AS CASE
    WHEN regexp_matches(v::VARCHAR, '(?i)true|false') THEN 'Boolean'
    WHEN regexp_matches(v::VARCHAR, '(?i)yes|no') THEN 'word'
    ELSE 'number'
END;

-- The cells of `_fair_meanings` plus `selected`: whether their `prediction` is favorable.
-- Predictions are spelled like the label or else as 0 and 1, where 1 is favorable. Where they fit
-- neither reading, or both with opposite meanings, `refusal` says why.
-- A prediction of several classes also gives its class as `decision`, and then none need be wanted.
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
        WHEN wanted = [] OR NOT ['0.0', '1.0'] @> predictions THEN CASE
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
    wanted = [] OR len(predictions) > 2 AS has_classes,
    CASE reading
        WHEN 'nulls' THEN 'has only nulls. Check the column.'
        WHEN 'foreign' THEN 'holds values, such as ' || examples::VARCHAR || ', that are not all '
            || 'values of the label, nor all 0 or 1. Spell them as the label does, or pass a '
            || 'probability as score. For a predicted number, gaps gives the errors.'
        WHEN 'opposite' THEN 'is ambiguous: its 1 or true may mean favorable, or the label''s own '
            || '1, true or yes, which is not. Spell the predictions as the label does.'
        WHEN 'classes' THEN 'is ambiguous: its 0 and 1 may be values of the label, or mean '
            || 'unfavorable and favorable. Pass Booleans that are true when favorable.'
    END AS refusal
    FROM _ff_seen
)
SELECT * EXCLUDE (predicted, reading, selecting, has_classes),
       CASE WHEN selecting <> [] THEN list_contains(selecting, predicted) END AS selected,
       CASE WHEN has_classes THEN predicted END AS decision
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
CREATE OR REPLACE TEMP MACRO _fair_hits(favorable, selected, outcome, decision) AS [
    selected, favorable, CASE WHEN favorable THEN selected END,
    CASE WHEN NOT favorable THEN selected END, CASE WHEN selected THEN favorable END,
    coalesce(decision = outcome, selected = favorable)
];

---------------------------------------------------------------------------------------- People
-- Rows of one person tend to agree, so they are worth less than as many strangers. The variance of
-- a rate then needs the product of the weights of every two such rows, summed by their cells.

-- What the rows of one person share. Padding is no part of it, and a blank or NaN is nobody's.
CREATE OR REPLACE TEMP MACRO _fair_person(id) AS nullif(
    trim(trim(trim(id::VARCHAR), E' \t\r\n')), if(typeof(id) IN ('FLOAT', 'DOUBLE'), 'nan', '')
);

-- One row per ordered pair of cells that share a person. Reads one row per person and cell:
-- people(_ff_person, _ff_period, _ff_cell, _ff_n, _ff_w, _ff_w2). A null person is nobody else.
-- A cell's rows less its `repeats` are its people, of whom one in two cells counts partly in each.
CREATE OR REPLACE TEMP MACRO _fair_links(people) AS TABLE
WITH _ff_own AS (
    SELECT *, sum(_ff_n) OVER (PARTITION BY _ff_person, _ff_period) AS n_own FROM query_table(people)
)
SELECT a._ff_cell AS one, b._ff_cell AS other,
       fsum(a._ff_w * b._ff_w - if(a._ff_cell = b._ff_cell, a._ff_w2, 0)) AS link,
       fsum(if(a._ff_cell = b._ff_cell, a._ff_n - a._ff_n / n_own, 0)) AS repeats
FROM _ff_own AS a JOIN query_table(people) AS b
    ON a._ff_person = b._ff_person AND a._ff_period IS NOT DISTINCT FROM b._ff_period
GROUP BY ALL;

-- One row per part and group, with _ff_design: for each of `_fair_hits`, how many times the links
-- raise its variance, and then the rows that a person has. Reads the cells of `_fair_rates`, each
-- with its _ff_cell.
CREATE OR REPLACE TEMP MACRO _fair_designs(cells, links) AS TABLE
WITH _ff_trials AS (
    SELECT *, unnest(range(6)) AS measure,
           unnest(_fair_hits(favorable, selected, outcome, decision))::INT AS hit
    FROM query_table(cells) WHERE NOT _ff_synthetic
), _ff_residuals AS (
    SELECT _ff_cell, _ff_part, _ff_group, measure, sum(_ff_n) AS n, sum(_ff_w2) AS w2,
           hit - _fair_center(sum(sum(_ff_w * hit)) OVER rate / sum(sum(_ff_w + 0 * hit)) OVER rate)
               AS miss
    FROM _ff_trials GROUP BY _ff_cell, _ff_part, _ff_group, measure, hit
    WINDOW rate AS (PARTITION BY _ff_part, _ff_group, measure)
), _ff_terms AS (
    SELECT _ff_part, _ff_group, measure, w2 * miss ** 2 AS alone, 0 AS together, n, n AS n_people
    FROM _ff_residuals
    UNION ALL
    SELECT _ff_part, _ff_group, measure, 0, link * a.miss * b.miss, 0, -repeats
    FROM (FROM query_table(links) JOIN _ff_residuals ON _ff_cell = one) AS a
    JOIN (SELECT *, _ff_cell AS other FROM _ff_residuals) AS b
        USING (_ff_part, _ff_group, measure, other)
)
SELECT _ff_part, _ff_group, list(effect ORDER BY measure) || [max(rows_each)] AS _ff_design
FROM (SELECT _ff_part, _ff_group, measure, sum(n) / sum(n_people) AS rows_each,
             greatest(1, 1 + sum(together) / nullif(sum(alone), 0)) AS effect
      FROM _ff_terms GROUP BY ALL)
GROUP BY ALL;

----------------------------------------------------------------------------------------- Audit
-- Each part is an audit of its own: a period, a class, a cut-off, or a case of a check.
-- `is_named` marks the reference that the caller chose, and is null throughout if there is none.

-- One row per part and group, with its sizes and a share for each rate. Reads cells(_ff_part,
-- _ff_group, is_unknown, is_named, favorable, selected, outcome, decision, _ff_design) with the
-- counts that `_fair_shares` reads. Each rate uses every row that has the values it needs.
-- `n` counts the rows that have a decision, and `n_rows` the others too. `a` is the share that
-- groups are compared by, which is `selection`.
CREATE OR REPLACE TEMP MACRO _fair_rates(cells, has_prediction, min_share) AS TABLE
WITH _ff_trials AS (
    SELECT _ff_part, _ff_group, _ff_n, _ff_w, _ff_synthetic, unnest(range(6)) AS measure,
           _ff_w2 * coalesce(unnest(_ff_design), 1) AS _ff_w2,
           unnest(_fair_hits(favorable, selected, outcome, decision)[:if(has_prediction, 6, 2)])
               AS hit
    FROM query_table(cells)
), _ff_listed AS (
    SELECT _ff_part, _ff_group, map(list(measure), list(share)) AS shares
    FROM _fair_shares('_ff_trials', ['_ff_part', '_ff_group', 'measure']) GROUP BY ALL
), _ff_sizes AS (
    SELECT _ff_part, _ff_group, is_unknown, is_named, sum(_ff_n)::BIGINT AS n_rows,
           sum(_ff_n * is_decided::INT)::BIGINT AS n,
           sum(_ff_n * (is_decided AND _ff_synthetic)::INT)::BIGINT AS n_synthetic,
           sum(_ff_n * (NOT is_decided OR outcome IS NULL)::INT)::BIGINT AS n_missing,
           coalesce(sum(_ff_n) / nullif(sum(_ff_n / _ff_design[7]), 0), 1) AS rows_each,
           sum(_ff_w) AS w, bool_and(_ff_w % 1 = 0) AS is_whole
    FROM (SELECT *, selected IS NOT NULL OR decision IS NOT NULL AS is_decided
          FROM query_table(cells))
    GROUP BY _ff_part, _ff_group, is_unknown, is_named
), _ff_people AS (
    -- Rounded twice, or the order of a sum would settle half a person.
    SELECT *, round(round((n - n_synthetic) / rows_each, 6))::BIGINT AS n_people FROM _ff_sizes
)
SELECT * EXCLUDE (w, is_whole, shares),
       NOT _fair_is_large(n_people, sum(n_people) OVER own, min_share) AS is_small,
       -- A handful of rows with large whole weights is a table of counts, whose tests are too weak.
       sum(n_rows) OVER own < 30 * count(*) OVER own AND sum(w) OVER own >= 8 * sum(n_rows) OVER own
           AND bool_and(is_whole) OVER own AS is_tally,
       shares[0] AS selection, shares[1] AS base, shares[2] AS tpr, shares[3] AS fpr,
       shares[4] AS ppv, shares[5] AS accuracy, shares[0] AS a
FROM _ff_people LEFT JOIN _ff_listed USING (_ff_part, _ff_group)
WINDOW own AS (PARTITION BY _ff_part);

-- Each group beside the groups that it may be held against: their `rival`, its share `b`, and the
-- comparison. Reads the rows of `_fair_rates`, with `is_out` for those that set no standard.
-- Without `every`, the rivals are only those that may become the reference. `is_standard` marks
-- the rows whose rival is the reference.
--
-- The reference is the best large group, unless a small one is further ahead than chance explains:
-- ahead of that group, or of one that is below four fifths of it and would otherwise go unflagged.
CREATE OR REPLACE TEMP MACRO _fair_rivals(shares, every) AS TABLE
WITH _ff_ranked AS (
    SELECT *, count(a.rate) FILTER (NOT is_out) OVER part AS n_groups,
           count(a.rate) FILTER (NOT is_out AND is_small) OVER part AS n_small,
           row_number() OVER usual = 1 AS is_usual, first(a.rate) OVER usual AS usual_rate,
           a.size > coalesce(if(is_small, max(a.size) FILTER (is_small) OVER ahead,
                                max(a.size) OVER ahead), 0) AS is_largest_yet
    FROM query_table(shares)
    WINDOW part AS (PARTITION BY _ff_part),
           usual AS (PARTITION BY _ff_part ORDER BY is_named DESC, is_out,
                     a.rate = 0 NULLS LAST, is_small, a.rate DESC, a.size DESC, _ff_group),
           ahead AS (usual ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), _ff_matched AS (
    FROM _ff_ranked LEFT JOIN (
        SELECT _ff_part, _ff_group AS rival, a AS b, is_usual AS is_usual_rival,
               is_small AS is_small_rival
        FROM _ff_ranked
        -- Among many groups, one that is both behind another and smaller adds no evidence.
        WHERE NOT is_out AND coalesce(is_named, is_usual AND a.rate IS NOT NULL
            OR (every OR a.rate > usual_rate) AND (n_groups <= 30 OR is_largest_yet))
    ) USING (_ff_part)
), _ff_led AS (
    SELECT *, _fair_opposite(a) AS not_a, _fair_opposite(b) AS not_b,
           min(p_value) FILTER (NOT is_out AND if(is_usual, a.rate < b.rate,
               round(ratio.rate, 14) < 0.8 AND round(a.rate / usual_rate, 14) >= 0.8
           )) OVER (PARTITION BY _ff_part, rival) AS p_of_lead
    FROM _fair_compared('_ff_matched')
)
SELECT *, rival IS NOT DISTINCT FROM _ff_group AS is_self, _fair_ratio(not_a, not_b) AS adverse,
       row_number() OVER (PARTITION BY _ff_part, _ff_group
           ORDER BY (is_usual_rival OR p_of_lead * n_small < 0.05) IS TRUE DESC,
                    b.rate DESC, is_usual_rival DESC, b.size DESC, rival) = 1 AS is_standard
FROM _ff_led;

-- One row per part and group: the audit. Reads the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_groups(rates) AS TABLE
WITH _ff_selection AS (SELECT *, is_unknown AS is_out FROM query_table(rates))
SELECT _ff_part, _ff_group, n, coalesce(a.n_hits, 0) AS n_selected,
       base.rate AS base_rate, a.rate AS selection_rate, ratio.rate AS impact_ratio,
       if(is_self, NULL, p_value) AS p_value,
       if(is_self, NULL, _fair_adjusted(r.p_value, _fair_n_pairs(n_groups))) AS p_adjusted,
       -- Rounding drops the noise of summed weights.
       NOT is_unknown AND round(ratio.rate, 14) < 0.8 AS is_flagged,
       is_self AS is_reference, is_small, n_synthetic, n_missing, is_unknown,
       n * (b.rate - a.rate) * (a.rate < b.rate)::INT + 0 AS shortfall,
       tpr.rate AS tpr, fpr.rate AS fpr, 1 - r.tpr.rate AS fnr, ppv.rate AS ppv,
       accuracy.rate AS accuracy, base.low AS base_rate_low, base.high AS base_rate_high,
       a.low AS selection_rate_low, a.high AS selection_rate_high,
       if(is_self, ratio.rate, ratio.low) AS impact_ratio_low,
       if(is_self, ratio.rate, ratio.high) AS impact_ratio_high,
       r.tpr.low AS tpr_low, r.tpr.high AS tpr_high, r.fpr.low AS fpr_low, r.fpr.high AS fpr_high,
       1 - r.tpr.high AS fnr_low, 1 - r.tpr.low AS fnr_high,
       r.ppv.low AS ppv_low, r.ppv.high AS ppv_high,
       r.accuracy.low AS accuracy_low, r.accuracy.high AS accuracy_high,
       adverse.rate AS adverse_ratio, if(is_self, adverse.rate, adverse.low) AS adverse_ratio_low,
       if(is_self, adverse.rate, adverse.high) AS adverse_ratio_high,
       n_rows - n AS n_undecided, n_people, a.size AS n_effective,
       a.total / nullif(sum(a.total) OVER (PARTITION BY _ff_part), 0) AS weight_share
FROM _fair_rivals('_ff_selection', false) AS r WHERE is_standard;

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
       ratio.rate AS disparate_impact, parity AS demographic_parity_difference,
       p_value, _fair_adjusted(p_value, count(parity) OVER ()) AS p_adjusted,
       round(ratio.rate, 14) NOT BETWEEN 0.8 AND 1.25 OR (b.rate = 0 AND a.rate > 0) AS is_flagged,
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
       ratio.low AS disparate_impact_low, ratio.high AS disparate_impact_high,
       parity - _fair_slack(a, b) AS demographic_parity_difference_low,
       parity + _fair_slack(b, a) AS demographic_parity_difference_high,
       opportunity - _fair_slack(u.tpr, p.tpr) AS equal_opportunity_difference_low,
       opportunity + _fair_slack(p.tpr, u.tpr) AS equal_opportunity_difference_high
FROM _fair_compared('_ff_paired');

---------------------------------------------------------------------------------------- Strata

-- One row per part, stratum and group, with the share selected. Reads the cells of `_fair_rates`, split
-- further by `stratum`.
CREATE OR REPLACE TEMP MACRO _fair_strata(cells) AS TABLE
WITH _ff_trials AS (
    SELECT * REPLACE (_ff_w2 * coalesce(_ff_design[1], 1) AS _ff_w2), selected AS hit
    FROM query_table(cells)
)
FROM _fair_shares('_ff_trials', ['_ff_part', '_ff_group', 'is_unknown', 'stratum']);

-- One row per part and ordered pair of known groups that share a stratum, of which one is among the
-- `n_largest`. Reads the rows of `_fair_strata`. The differences are pooled with Mantel and
-- Haenszel's weights, have Sato's (1989) variance, and are tested with Cochran's test. Breslow and
-- Day's test asks whether the strata differ. It misleads in thin strata, so `strata_differ` leaves
-- those out, and the widest gap passes over them.
CREATE OR REPLACE TEMP MACRO _fair_conditional(strata, n_largest) AS TABLE
WITH _ff_known AS (
    SELECT *, dense_rank() OVER (PARTITION BY _ff_part ORDER BY n_all DESC, _ff_group) AS place
    FROM (SELECT *, sum(share.n) OVER (PARTITION BY _ff_part, _ff_group) AS n_all
          FROM query_table(strata) WHERE share.total > 0 AND NOT is_unknown)
), _ff_met AS (
    SELECT u, p FROM _ff_known AS u JOIN (FROM _ff_known WHERE place <= n_largest) AS p
        ON u._ff_part = p._ff_part AND u.stratum IS NOT DISTINCT FROM p.stratum AND u.place > p.place
), _ff_tables AS (
    SELECT u._ff_part AS _ff_part, u._ff_group AS unprivileged, p._ff_group AS privileged,
           u.stratum AS stratum, u.share.rate - p.share.rate AS gap,
           1 / (1 / u.share.total + 1 / p.share.total) AS pull,
           u.share.size AS na, p.share.size AS nb, na + nb AS n,
           u.share.rate * na AS k, k + p.share.rate * nb AS m
    FROM (SELECT u, p FROM _ff_met UNION ALL SELECT p, u FROM _ff_met)
), _ff_pooled AS (
    SELECT *, abs(na * nb * m * (n - m) / (n * n * (n - 1))) AS variance,
           sum(k * (nb - m + k) / n) OVER pair / sum((na - k) * (m - k) / n) OVER pair AS odds,
           (na * na * (m - k) - nb * nb * k + na * nb * (nb - na) / 2) / (n * n) AS sato_p,
           (k * (nb - m + k) + (m - k) * (na - k)) / (2 * n) AS sato_q,
           (pull * n / na / nb) ** 2 AS scale  -- From sizes to weights.
    FROM _ff_tables WINDOW pair AS (PARTITION BY _ff_part, unprivileged, privileged)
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
    SELECT _ff_part, unprivileged, privileged, weighted_avg(gap, pull) AS pooled,
           1.959963984540054 * sqrt(abs(pooled * sum(scale * sato_p) + sum(scale * sato_q)))
               / sum(pull) AS margin,
           abs(sum(k - na * m / n)) / sqrt(2 * nullif(sum(variance), 0)) AS deviation,
           sum(miss) AS misses, count(miss) - 1 AS df,
           sum(miss) FILTER (NOT is_thin) AS firm_misses,
           count(miss) FILTER (NOT is_thin) - 1 AS firm_df,
           first({stratum: stratum, gap: gap} ORDER BY is_thin, abs(gap) DESC, stratum) AS widest
    FROM _ff_misses GROUP BY _ff_part, unprivileged, privileged
)
SELECT _ff_part, unprivileged, privileged, pooled AS conditional_parity_difference,
       pooled - margin AS conditional_parity_difference_low,
       pooled + margin AS conditional_parity_difference_high,
       _fair_adjusted(_fair_erfc(deviation), 1) AS conditional_p_value,
       _fair_chi_squared(misses, df) AS homogeneity_p_value,
       _fair_chi_squared(firm_misses, firm_df) AS _ff_p_differ,
       (_ff_p_differ * count(*) OVER (PARTITION BY _ff_part) / 2 < 0.05) IS TRUE AS strata_differ,
       widest.stratum AS widest_stratum, widest.gap AS widest_stratum_difference
FROM _ff_sums;

---------------------------------------------------------------------------------------- Checks
-- A check is made by each sensitive column alone and by their combinations, and each is judged
-- without regard to the others. So one more column can only add failures. Here a part is a struct:
-- `by`, those columns; `within`, a class, or '' for the favorable decision; and `undecided`, what
-- the rows without a decision are taken for, or '' where they are left out.

-- The cells of `_fair_rates` once for each part. Reads them with _ff_by. A pass must not rest on
-- rows that were left undecided, so it has to hold if they were all refused, and if all selected.
CREATE OR REPLACE TEMP MACRO _fair_cases(cells) AS TABLE
WITH _ff_classes AS (
    SELECT decision AS _ff_class FROM query_table(cells) WHERE decision IS NOT NULL
    UNION SELECT '' FROM query_table(cells) HAVING count(selected) > 0 OR count(decision) = 0
), _ff_guesses AS (
    SELECT '' AS _ff_guess UNION SELECT unnest(['false', 'true']) FROM query_table(cells)
    WHERE selected IS NULL AND decision IS NULL AND _ff_n > 0
)
SELECT * EXCLUDE (_ff_by, _ff_class, _ff_guess) REPLACE (
    {"by": _ff_by, "within": _ff_class, undecided: _ff_guess} AS _ff_part,
    if(_ff_class = '', favorable, outcome = _ff_class) AS favorable,
    coalesce(if(_ff_class = '', selected, decision = _ff_class), try_cast(_ff_guess AS BOOLEAN))
        AS selected,
    NULL::VARCHAR AS decision
)
FROM query_table(cells), _ff_classes, _ff_guesses;

-- Groups plus `is_out`, for those that are unknown or excused and so set no standard, and `n_peers`:
-- how many groups a test allows for. Those are the large ones and the group itself, so that one more
-- small group cannot weaken anyone's test. `is_chosen` marks the parts that are about being
-- selected: the favorable decision or, where no class is favorable, each class.
CREATE OR REPLACE TEMP MACRO _fair_judged(rates, min_rows) AS TABLE
SELECT *, count(*) FILTER (NOT is_out AND NOT is_small) OVER peer AS n_large,
       greatest(2, n_large + is_small::INT) AS n_peers,
       _ff_part."within" = '' OR min(_ff_part."within") OVER () <> '' AS is_chosen
FROM (SELECT *, is_unknown OR n_rows < min_rows AS is_out FROM query_table(rates))
WINDOW peer AS (PARTITION BY _ff_part);

-- The macros below read those groups and limits(measure, "limit", significant), and give the rows
-- that `_fair_verdicts` judges.

-- A group's ratios are to the reference. Where one passes, but fails against another group that is
-- ahead beyond chance, it is to that group: so no choice of reference can hide a real gap.
CREATE OR REPLACE TEMP MACRO _fair_ratio_checks(groups, limits) AS TABLE
WITH _ff_shares AS (FROM query_table(groups) WHERE is_chosen),
_ff_ratios AS (
    SELECT *, measure = 'impact_ratio' AS is_impact, if(is_impact, ratio, adverse) AS held,
           p_value * _fair_n_pairs(greatest(2, n_large + is_small::INT + is_small_rival::INT)) < 0.05
               AS is_sure
    FROM _fair_rivals('_ff_shares', true), query_table(limits)
    WHERE measure IN ('impact_ratio', 'adverse_ratio')
        AND (is_standard OR is_usual_rival OR least(p_value, p_of_lead) < 0.05)
)
SELECT _ff_part, measure, _ff_group, is_unknown, n, n_rows, nullif(rival, _ff_group) AS against,
       round(held.rate, 14) AS value, held.low AS low, held.high AS high, "limit",
       if(is_impact, value < "limit", round(not_a.rate - "limit" * not_b.rate, 14) > 0) AS is_beyond,
       (is_beyond AND significant AND (is_tally OR is_sure) IS NOT TRUE) IS TRUE AS is_excused,
       CASE WHEN is_beyond IS NULL AND b.rate = 0 THEN 'nobody '
           || if(is_named IS NULL, '', 'in the reference group ') || 'got the favorable outcome'
       END AS note
FROM _ff_ratios QUALIFY row_number() OVER (PARTITION BY _ff_part, measure, _ff_group
    ORDER BY (is_beyond AND NOT is_excused) IS TRUE DESC, is_standard DESC, value, rival) = 1;

-- A group's difference, or its ratio of an error rate, is to the highest group. Equalized odds has
-- two sides, of which the worse one stands.
CREATE OR REPLACE TEMP MACRO _fair_gap_checks(groups, limits) AS TABLE
WITH _ff_rates AS (
    SELECT * EXCLUDE (a), measure LIKE '%ratio' AS is_ratio, CASE
        WHEN measure LIKE 'demographic_parity%' THEN selection
        WHEN measure LIKE 'equal_opportunity%' THEN tpr
        WHEN measure LIKE 'predictive_equality%' THEN fpr
        WHEN measure LIKE 'predictive_parity%' THEN ppv
        WHEN measure LIKE 'equalized_odds%' THEN if(side = 0, tpr, fpr)
        ELSE {rate: (tpr.rate + fpr.rate) / 2,
              low: (tpr.rate + fpr.rate - _fair_slack(tpr, _fair_opposite(fpr))) / 2,
              high: (tpr.rate + fpr.rate + _fair_slack(_fair_opposite(tpr), fpr)) / 2}
    END AS a
    FROM query_table(groups), query_table(limits), range(2) AS sides(side)
    WHERE measure NOT IN ('impact_ratio', 'adverse_ratio', 'conditional_parity_difference')
        AND (side = 0 OR measure LIKE 'equalized_odds%')
), _ff_matched AS (
    SELECT *, first(a) OVER best AS b, first(_ff_group) OVER best AS rival FROM _ff_rates
    WINDOW best AS (PARTITION BY _ff_part, measure, side
                    ORDER BY is_out, a.rate DESC NULLS LAST, n DESC, _ff_group)
), _ff_measured AS (
    SELECT *, if(is_ratio, _fair_ratio(a, b), {
        rate: a.rate - b.rate, low: a.rate - b.rate - _fair_slack(a, b),
        high: a.rate - b.rate + _fair_slack(b, a)
    }) AS gap
    FROM _ff_matched
)
SELECT _ff_part, measure, _ff_group, is_unknown, n, n_rows, nullif(rival, _ff_group) AS against,
       round(gap.rate, 14) AS value, gap.low AS low, gap.high AS high, "limit",
       value < if(is_ratio, "limit", -"limit") AS is_beyond, false AS is_excused, NULL::TEXT AS note
FROM _ff_measured QUALIFY row_number() OVER (PARTITION BY _ff_part, measure, _ff_group
    ORDER BY is_beyond IS TRUE DESC, value NULLS FIRST, side) = 1;

-- A group's difference is its widest to any other. Reads the cells of `_fair_strata` too. Where the
-- strata differ, pooling could cancel their gaps, so the widest stratum is held to the limit too.
-- `overlap` is how much of the evidence is left once only rows of one stratum are compared.
CREATE OR REPLACE TEMP MACRO _fair_strata_checks(groups, limits, cells) AS TABLE
WITH _ff_strata AS (
    SELECT _ff_part, _ff_group, stratum, share, is_out AS is_unknown, n_peers
    FROM _fair_strata(cells) JOIN query_table(groups) USING (_ff_part, _ff_group)
), _ff_shared AS (
    SELECT _ff_part, _ff_group AS unprivileged, _ff_group AS privileged, n_peers,
           sum(n * (1 - n / n_here)) / nullif(sum(n) * (1 - sum(n) / any_value(n_all)), 0) AS overlap
    FROM (SELECT *, share.n AS n, sum(share.n) OVER (PARTITION BY _ff_part, stratum) AS n_here,
                 sum(share.n) OVER (PARTITION BY _ff_part) AS n_all
          FROM _ff_strata WHERE NOT is_unknown)
    GROUP BY _ff_part, _ff_group, n_peers
), _ff_gaps AS (
    SELECT _ff_part, c.unprivileged AS _ff_group, c.privileged AS against, u.overlap,
           (_ff_p_differ * _fair_n_pairs(greatest(u.n_peers, p.n_peers)) < 0.05) IS TRUE
               AND widest_stratum_difference < conditional_parity_difference AS is_widest,
           round(if(is_widest, widest_stratum_difference, conditional_parity_difference), 14)
               AS value, CASE WHEN NOT is_widest THEN conditional_parity_difference_low END AS low,
           CASE WHEN NOT is_widest THEN conditional_parity_difference_high END AS high
    FROM _fair_conditional('_ff_strata', 100) AS c
    JOIN (SELECT * EXCLUDE (privileged) FROM _ff_shared) AS u USING (_ff_part, unprivileged)
    JOIN _ff_shared AS p USING (_ff_part, privileged)
)
SELECT _ff_part, measure, _ff_group, is_unknown, n, n_rows, against, value, low, high, "limit",
       -- Strata that are each nine tenths one group still leave an overlap of a third.
       CASE WHEN -value > "limit" THEN true WHEN overlap >= 0.2 THEN false END AS is_beyond,
       false AS is_excused,
       if(is_beyond IS NULL, 'too few of its rows share a stratum with another group', NULL) AS note
FROM query_table(groups) LEFT JOIN _ff_gaps USING (_ff_part, _ff_group), query_table(limits)
WHERE measure = 'conditional_parity_difference'
QUALIFY row_number() OVER (PARTITION BY _ff_part, _ff_group ORDER BY value, against) = 1;

-- What a baseline compares of each group, and of its whole part. `a` is a rate or a mean.
CREATE OR REPLACE TEMP MACRO _fair_standing(groups) AS TABLE
SELECT *, n_rows / rows_each AS size, sum(n_rows / rows_each) OVER side AS size_of_all,
       n_missing / n_rows AS missing, n_rows / sum(n_rows) OVER side AS portion,
       sum(n_rows * is_unknown::INT) OVER side / sum(n_rows) OVER side AS unplaced,
       sum(n * a.rate) OVER side / sum(n) OVER side AS overall,
       first(a) OVER (side ORDER BY is_unknown, is_small, a.rate DESC NULLS LAST) AS top
FROM query_table(groups) WINDOW side AS (PARTITION BY _ff_part);

-- No group may have fallen behind another, since the `earlier` groups, by more than chance. Losing
-- a lead is no fall, and neither is another group catching up with the best. Rows that have lost
-- their group or their outcome could hide a fall, so that fails too.
CREATE OR REPLACE TEMP MACRO _fair_baseline_checks(groups, earlier, is_rate) AS TABLE
WITH _ff_joined AS (
    -- A small group's test allows for 20 others, however many there are.
    SELECT _ff_part, _ff_group, t, e, t.is_out, t.n_peers + if(t.is_small, 20, 0) AS n_peers
    FROM _fair_standing(groups) AS t FULL JOIN _fair_standing(earlier) AS e
        USING (_ff_part, _ff_group)
), _ff_rivals AS (
    -- The largest show a fall most surely, and a cap keeps the pairs linear in the groups.
    SELECT _ff_part, _ff_group AS rival, t.is_small AS is_small_rival, n_peers AS rival_peers,
           t.a AS b_now, if(t.a.low > e.a.high AND e.top.rate > e.a.rate, e.top, e.a) AS b_then
    FROM _ff_joined WHERE NOT is_out AND t.a.rate > 0 AND e.a.rate IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY _ff_part ORDER BY t.n DESC, _ff_group) <= 30
), _ff_paired AS (
    SELECT *, t.a AS a_now, e.a AS a_then,
           _fair_ratio(a_now, b_now) AS tonight, _fair_ratio(a_then, b_then) AS was,
           -- Each column may cry wolf on 1 night in 400, and a combination of them far less often.
           _fair_z(0.01 / 4 ** len(_ff_part."by") / 2 / _fair_n_pairs(greatest(n_peers, rival_peers)))
               / 1.959963984540054 AS stretch,
           e.portion > 2 * t.portion AND NOT e.is_small
               AND _fair_is_above(e.portion, e.size_of_all, t.portion, t.size_of_all) AS has_dwindled
    FROM _ff_joined LEFT JOIN _ff_rivals USING (_ff_part)
)
SELECT _ff_part, 'baseline' AS measure, _ff_group, coalesce(t.is_unknown, e.is_unknown) AS is_unknown,
       coalesce(t.n, e.n) AS n, if(has_dwindled, e.n_rows, coalesce(t.n_rows, e.n_rows)) AS n_rows,
       nullif(rival, _ff_group) AS against, round(tonight.rate, 14) AS value,
       tonight.low AS low, tonight.high AS high,
       CASE WHEN a_then.rate + tonight.high IS NOT NULL THEN greatest(0, least(
           was.rate - stretch * _fair_slack(was, tonight), 1 - stretch * (tonight.high - value)
       )) END AS "limit",
       -- Five points is more than the drift of a healthy feed.
       CASE WHEN t.unplaced > e.unplaced + 0.05
                    AND _fair_is_above(t.unplaced, t.size_of_all, e.unplaced, e.size_of_all)
                THEN 'the rows of no known group' || _fair_from_to(e.unplaced, t.unplaced)
            WHEN t.missing > e.missing + 0.05 AND _fair_is_above(t.missing, t.size, e.missing, e.size)
                THEN 'its rows without an outcome' || _fair_from_to(e.missing, t.missing)
            WHEN is_rate AND least(t.overall / e.overall, (1 - t.overall) / (1 - e.overall)) < 0.2
                    AND (_fair_is_above(t.overall, t.size_of_all, e.overall, e.size_of_all)
                         OR _fair_is_above(e.overall, e.size_of_all, t.overall, t.size_of_all))
                THEN 'nearly everyone gets the same decision: the share selected'
                    || _fair_from_to(e.overall, t.overall)
            WHEN has_dwindled THEN 'its share of the rows' || _fair_from_to(e.portion, t.portion)
       END AS loss,
       loss IS NOT NULL OR value < round("limit", 14) AS is_beyond,
       -- Small groups come and go.
       is_beyond IS NULL AND t.is_small IS NOT FALSE AND e.is_small IS NOT FALSE
           AND coalesce(t.n_rows - t.n, 0) < 30 AS is_excused,
       coalesce(loss, CASE WHEN t.n IS NULL THEN 'it was in the baseline, and has gone'
                           WHEN e.n IS NULL THEN 'it is not in the baseline' END) AS note
FROM _ff_paired
QUALIFY row_number() OVER (PARTITION BY _ff_part, _ff_group
    ORDER BY is_beyond IS TRUE DESC, is_small_rival, b_now.rate DESC, rival) = 1;

-- Why no check of a top share can pass: ties have put in twice as many, or left out half as many.
-- Nor can one of a cutoff that parts nobody from anybody.
CREATE OR REPLACE TEMP MACRO _fair_tied(groups, top, cutoff) AS (
    SELECT CASE WHEN selected > 2 * top OR 1 - selected < (1 - top) / 2 THEN format(
        'the scores are so tied that the top {:g}% is {:.0f}% of the rows. Give a cutoff instead',
        100 * top::DOUBLE, 100 * selected)
        WHEN cutoff IS NOT NULL AND selected IN (0, 1) THEN format(
        'a cutoff of {:g} selects {}. Give one on the scale of the scores',
        cutoff::DOUBLE, if(selected = 1, 'everybody', 'nobody')) END
    FROM (SELECT round(sum(selection.hits) / sum(selection.total), 12) AS selected
          FROM query_table(groups) WHERE _ff_part.undecided = '')
);

-- One row per part, measure and known group, with its `status`, and whether it `stops` the job. A
-- check that cannot be made stops it too, unless the group is too small to count. Where no two
-- groups could be compared, or there is a `doubt` about the whole table, every row stops it.
CREATE OR REPLACE TEMP MACRO _fair_verdicts(checks, min_rows, doubt) AS TABLE
WITH _ff_sorted AS (
    SELECT *, _ff_part."by" AS "by", _ff_part."within" AS "within", _ff_part.undecided = '' AS is_real,
           n_rows >= min_rows AND NOT is_unknown AS counts, counts AND NOT is_excused AS is_judged,
           (is_judged AND is_beyond) IS TRUE AS fails
    FROM query_table(checks)
), _ff_judged AS (
    SELECT *, bool_or(is_real AND counts AND is_beyond IS NOT NULL AND against IS NOT NULL)
                  OVER (PARTITION BY "by", measure) AS is_made,
           bool_or(fails) OVER (PARTITION BY "by", "within", measure, _ff_group) AS could_fail
    FROM _ff_sorted
    QUALIFY is_real AND (NOT is_unknown OR bool_and(is_unknown) OVER (PARTITION BY "by"))
), _ff_doubted AS (
    SELECT *, CASE
        WHEN fails THEN NULL
        WHEN doubt IS NOT NULL THEN doubt
        WHEN NOT is_made THEN coalesce(note, 'there are not two known groups with the rows it needs')
        WHEN is_judged AND is_beyond IS NULL THEN coalesce(note, 'it lacks the rows that this needs')
        WHEN could_fail THEN 'the rows without a decision could make it fail. Fill them in, or filter '
            || 'them out'
    END AS why_not
    FROM _ff_judged
)
SELECT measure, _ff_group, nullif(against, _ff_group) AS against, n, value,
       if(against IS NULL, value, low) AS low, if(against IS NULL, value, high) AS high, "limit",
       CASE WHEN fails THEN 'fail' WHEN is_judged AND why_not IS NULL THEN 'pass' ELSE 'too few' END
           AS status,
       fails OR why_not IS NOT NULL AS stops, "by", nullif("within", '') AS "within",
       if(fails, note, why_not) AS note
FROM _ff_doubted;

------------------------------------------------------------------------------ A table, audited
-- Binding a step takes longer than running it on the counts. So an optional step is chosen by
-- name, with query_table(if(...)), and DuckDB never looks at the one that is not chosen.

-- A struct as text that ignores the order of its fields and their spelling. Null for anything else.
CREATE OR REPLACE TEMP MACRO _fair_fields(fields) AS list_sort(list_transform(
    map_entries(try_cast(fields AS MAP(VARCHAR, VARCHAR))),
    lambda field: [lower(field.key), _fair_outcome(field.value)]
));

-- The same for `reference`: a value or, with several `sensitive` columns, a struct of some or all.
CREATE OR REPLACE TEMP MACRO _fair_reference(sensitive, reference) AS coalesce(
    _fair_fields(reference),
    CASE WHEN len(sensitive) = 1 AND reference IS NOT NULL
         THEN [[lower(sensitive[1]), _fair_outcome(reference)]] END
);

-- The cells once for each choice of the sensitive columns, _ff_by, with the others null in
-- _ff_group. `choices` is 'each' alone, every 'combination' too, or only all 'together'.
CREATE OR REPLACE TEMP MACRO _fair_views(cells, sensitive, choices, reference, unknown) AS TABLE
WITH _ff_choices AS (
    SELECT list_filter(sensitive, lambda name, i: (bits >> (i - 1)) & 1 = 1) AS _ff_by,
           list_transform(_ff_by, lambda name: lower(name)) AS _ff_names,
           _fair_reference(sensitive, reference) AS _ff_wanted,
           list_filter(_ff_wanted, lambda f: list_contains(_ff_names, f[1])) AS _ff_named
    FROM range(1, 1 << len(sensitive)) AS _ff_all(bits)
    WHERE choices = 'combination' OR bit_count(bits) = if(choices = 'each', 1, len(sensitive))
), _ff_masked AS (
    SELECT CASE WHEN list_contains(_ff_names, lower(alias(COLUMNS(sensitive))))
                THEN COLUMNS(sensitive) END AS "\0", _ff_row, _ff_choices.*,
           list_filter(_fair_fields(_ff_row._ff_group), lambda f: list_contains(_ff_names, f[1]))
               AS _ff_own
    FROM (SELECT unnest(_ff_group), _ff_row FROM query_table(cells) AS _ff_row), _ff_choices
), _ff_marked AS (
    SELECT struct_pack(*COLUMNS(sensitive)) AS _ff_group, _ff_row, _ff_by, _ff_wanted,
           _fair_is_unknown(list_transform(_ff_own, lambda f: f[2]), unknown) AS _ff_is_unknown,
           CASE WHEN len(_ff_named) = len(_ff_by) THEN _ff_named IS NOT DISTINCT FROM _ff_own END
               AS is_named
    FROM _ff_masked
)
SELECT _ff_row.* EXCLUDE (_ff_group, is_unknown), _ff_group, _ff_by, _ff_is_unknown AS is_unknown,
       is_named
FROM _ff_marked QUALIFY if(
    reference IS NULL
        OR (is_named IS NULL OR bool_or(is_named AND NOT _ff_is_unknown) OVER (PARTITION BY _ff_by))
        AND list_transform(sensitive, lambda name: lower(name))
            @> list_transform(_ff_wanted, lambda f: f[1]),
    true, error('reference is not a known group. With several columns, pass a struct'));

-- The scan of a table in plain SQL, as the cells of `_fair_rates`, with _ff_stratum and _ff_period.
-- With the `choices` of `_fair_views`, they are the cells of a check.
CREATE OR REPLACE TEMP MACRO _fair_cells_of(
    tbl, sensitive, label, wanted, prediction, score, risk, cutoff, top, weight, count, person,
    strata, dated, period, reference, unknown, choices
) AS TABLE
WITH _ff_each AS NOT MATERIALIZED (
    -- The union supplies is_synthetic to a table that lacks it. An unused option reads _ff_none.
    SELECT *, 1 AS _ff_rows, NULL::INT AS _ff_none
    FROM (FROM query_table(tbl) UNION ALL BY NAME SELECT NULL AS is_synthetic WHERE false)
), _ff_counted AS (
    -- Where the columns have few values, counting first spares the work below for every row.
    SELECT COLUMNS(list_distinct(
               sensitive || [label, prediction, count, strata, dated, 'is_synthetic', '_ff_none'])),
           count(*) AS _ff_rows
    FROM _ff_each GROUP BY ALL
), _ff_read AS (
    SELECT COLUMNS(sensitive), COLUMNS([coalesce(label, prediction, '_ff_none')]) AS _ff_label,
           COLUMNS([coalesce(prediction, '_ff_none')]) AS _ff_prediction,
           COLUMNS([coalesce(strata, '_ff_none')]) AS _ff_stratum,
           COLUMNS([coalesce(dated, '_ff_none')]) AS _ff_period,
           if(person IS NULL, NULL, _fair_person(COLUMNS([coalesce(person, '_ff_none')])))
               AS _ff_person,
           CASE WHEN prediction IS NULL THEN if(risk IS NULL, 1, -1)
               * nullif(COLUMNS([coalesce(score, risk, '_ff_none')])::VARCHAR::DOUBLE, 'nan')
           END AS _ff_score_key,
           coalesce(is_synthetic::BOOLEAN, false) AS _ff_synthetic,
           _ff_rows * _fair_amount('count', count, COLUMNS([coalesce(count, '_ff_none')])) AS _ff_n,
           _fair_amount('weight', weight, COLUMNS([coalesce(weight, '_ff_none')])) AS _ff_w
    FROM query_table(if(coalesce(weight, score, risk, person) IS NULL, '_ff_counted', '_ff_each'))
), _ff_scanned AS (
    SELECT * EXCLUDE (_ff_n, _ff_w) REPLACE (if(period IS NULL, _ff_period, cast_to_type(
               date_trunc(period::VARCHAR, _ff_period::TIMESTAMP), _ff_period)) AS _ff_period),
           sum(_ff_n) AS _ff_n, sum(_ff_n * _ff_w) AS _ff_w, sum(_ff_n * _ff_w * _ff_w) AS _ff_w2
    FROM _ff_read WHERE CASE
        WHEN _ff_n % 1 <> 0 THEN error('count must be a whole number, 0 or more, in every row')
        WHEN coalesce(cutoff, top) IS NOT NULL
                AND (coalesce(score, risk) IS NULL OR prediction IS NOT NULL)
            THEN error('cutoff and select need a score, and no prediction')
        WHEN score || risk IS NOT NULL THEN error('give score or risk, and not both')
        WHEN top <= 0 OR top >= 1 OR top + cutoff IS NOT NULL
            THEN error('select must be between 0 and 1, and have no cutoff beside it')
        ELSE _ff_n > 0 END
    GROUP BY ALL
), _ff_scored AS (
    SELECT * EXCLUDE (_ff_score_key, is_picked, _ff_n, _ff_w, _ff_w2), is_picked::INT AS _ff_score_key,
           sum(COLUMNS(['_ff_n', '_ff_w', '_ff_w2']))
    FROM _fair_picked('_ff_scanned', if(risk IS NULL, 1, -1) * cutoff, top) GROUP BY ALL
), _ff_people AS (
    SELECT *, row(*COLUMNS(* EXCLUDE (_ff_person, _ff_n, _ff_w, _ff_w2))) AS _ff_cell
    FROM query_table(if(coalesce(score, risk) IS NULL, '_ff_scanned', '_ff_scored'))
), _ff_cells AS (
    SELECT * EXCLUDE (_ff_person, _ff_n, _ff_w, _ff_w2), sum(COLUMNS(['_ff_n', '_ff_w', '_ff_w2']))
    FROM _ff_people GROUP BY ALL
), _ff_spelled AS (
    -- A label with a cut-off goes on as true or false.
    SELECT COLUMNS('^_ff_'), _fair_is_unknown(_ff_words, unknown) AS is_unknown,
           _ff_prediction AS prediction, _fair_is_cut(_ff_label, wanted) AS is_cut,
           if(is_cut, _fair_past(_ff_label, wanted)::VARCHAR, _ff_label::VARCHAR) AS label
    FROM _fair_grouped('_ff_cells', sensitive)
), _ff_checked AS (
    FROM _fair_meanings('_ff_spelled', if(is_cut, NULL, wanted)) WHERE CASE
        WHEN wanted_outcomes = []
                AND (label || prediction IS NULL OR len(outcomes) NOT BETWEEN 3 AND 20)
            THEN error('the label is not 0/1, yes/no or true/false: say which value is favorable')
        WHEN len(outcomes) < 2 THEN true
        WHEN wanted_outcomes <> [] AND NOT list_has_any(outcomes, wanted_outcomes)
            THEN error('no label is favorable: check the favorable value')
        WHEN wanted_outcomes @> outcomes THEN error('favorable lists every value of the label')
        ELSE true END
), _ff_by_prediction AS (
    FROM _fair_decided('_ff_checked') WHERE if(refusal IS NULL, true, error('prediction ' || refusal))
), _ff_by_label AS (SELECT *, favorable AS selected, NULL::VARCHAR AS decision FROM _ff_checked),
_ff_by_score AS (
    SELECT * REPLACE (if(label IS NULL, '', outcome) AS outcome, _ff_score_key = 1 AS selected),
           sum(_ff_n) FILTER (favorable AND _ff_score_key IS NOT NULL) OVER () AS p,
           sum(_ff_n) FILTER (NOT favorable AND _ff_score_key IS NOT NULL) OVER () AS u
    FROM _ff_by_label
    -- A risk score would turn the verdict round. The decision's AUC is half of 1 + TPR - FPR.
    QUALIFY if((sum(_ff_n * favorable::INT * _ff_score_key) OVER () / p
                   - sum(_ff_n * (NOT favorable)::INT * _ff_score_key) OVER () / u) / 2
                   < -3 * sqrt((p + u + 1) / (12 * p * u)),
        error('the score ranks backwards: higher is better in a score, and worse in a risk'), true)
), _ff_decisions AS (
    SELECT _ff_cell, _ff_group, _ff_period, _ff_stratum, is_unknown, favorable, selected, outcome,
           decision, _ff_prediction, _ff_synthetic, _ff_n, _ff_w, _ff_w2,
           if(dated IS NULL, 0, dense_rank() OVER (ORDER BY _ff_period)) AS _ff_part
    FROM query_table(if(prediction IS NOT NULL, '_ff_by_prediction',
                        if(coalesce(score, risk) IS NULL, '_ff_by_label', '_ff_by_score')))
    QUALIFY if(count(_ff_score_key) OVER () = 0
                   AND bool_and(selected) OVER () AND bool_or(selected IS NULL) OVER (),
               error('every decision is favorable or blank. If a blank means no, fill it in'), true)
), _ff_unnamed AS (SELECT *, NULL::BOOLEAN AS is_named FROM _ff_decisions),
_ff_viewed AS (
    FROM _fair_views('_ff_decisions', sensitive, coalesce(choices, 'together'), reference, unknown)
), _ff_cases AS (FROM _fair_cases('_ff_viewed')),
_ff_ready AS (
    FROM query_table(
        if(choices IS NOT NULL, '_ff_cases', if(reference IS NULL, '_ff_unnamed', '_ff_viewed')))
), _ff_links AS (FROM _fair_links('_ff_people')),
_ff_strangers AS (SELECT *, NULL::DOUBLE[] AS _ff_design FROM _ff_ready),
_ff_clustered AS (
    FROM _ff_ready LEFT JOIN _fair_designs('_ff_ready', '_ff_links') USING (_ff_part, _ff_group)
)
FROM query_table(if(person IS NULL, '_ff_strangers', '_ff_clustered'));

-- Those cells with their `stratum`, in its commonest spelling.
CREATE OR REPLACE TEMP MACRO _fair_stratified(cells) AS TABLE
SELECT *, CASE WHEN word IS NOT NULL THEN first(_ff_stratum)
              OVER (PARTITION BY word ORDER BY n_spelled DESC, _ff_stratum) END AS stratum
FROM (SELECT *, _fair_fold(_ff_stratum) AS word,
             sum(_ff_n) OVER (PARTITION BY _ff_stratum) AS n_spelled FROM query_table(cells));

-- Cells that give back the sizes and selection rates of an audit's saved `groups`, by _ff_group.
-- Before release 0.3, those had no weight, and their effective size follows from their intervals.
-- Beside a prediction, their missing rows are taken to have lacked the label.
CREATE OR REPLACE TEMP MACRO _fair_saved_cells(groups, has_prediction) AS TABLE
WITH _ff_filled AS (
    FROM query_table(groups) UNION ALL BY NAME
    SELECT NULL AS n_undecided, NULL AS n_people, NULL AS n_effective, NULL AS weight_share WHERE false
), _ff_sized AS (
    SELECT *, selection_rate AS _ff_p, selection_rate_low AS _ff_low, selection_rate_high AS _ff_high,
           coalesce(n_undecided, if(has_prediction, 0, n_missing)) AS _ff_undecided,
           coalesce(n_effective, 3.841458820694124 / ((_ff_p ** 2 + (1 - _ff_p) ** 2)
               / (_ff_low * _ff_high + (1 - _ff_low) * (1 - _ff_high)) - 1)) AS _ff_size
    FROM _ff_filled
)
SELECT _ff_group, false AS is_unknown, NULL::BOOLEAN AS favorable, NULL::VARCHAR AS decision,
       unnest([true, false, NULL]) AS selected, unnest(['', NULL, NULL]) AS outcome,
       unnest([n - n_missing + _ff_undecided, n_missing - _ff_undecided, _ff_undecided]) AS _ff_n,
       unnest([_ff_p, 1 - _ff_p, 0]) * coalesce(weight_share, n) AS _ff_w,
       _ff_w * coalesce(weight_share, n) / _ff_size AS _ff_w2, false AS _ff_synthetic,
       [1, 1, 1, 1, 1, 1, greatest(n / nullif(n_people, 0), 1)] AS _ff_design,
       weight_share IS NULL AND n > 0 AS lacks_weight
FROM _ff_sized;

-- The result of an earlier `fair_audit`, as `_fair_baseline_checks` reads it, with its groups spelled
-- as they are `today`. If it lacks their weights, they add up only roughly by fewer columns.
CREATE OR REPLACE TEMP MACRO _fair_earlier(
    baseline, today, sensitive, choices, unknown, has_prediction, min_share
) AS TABLE
WITH _ff_saved AS (
    SELECT struct_pack(*COLUMNS(sensitive)) AS _ff_group,
           * REPLACE (try_cast(n AS BIGINT) AS n)  -- A sensitive column may have that name.
    FROM query_table(baseline)
), _ff_rebuilt AS (FROM _fair_saved_cells('_ff_saved', has_prediction)),
_ff_parted AS (
    SELECT *, {"by": _ff_by, "within": '', undecided: ''} AS _ff_part
    FROM _fair_views('_ff_rebuilt', sensitive, choices, NULL, unknown)
)
SELECT e.* REPLACE (coalesce(t._ff_group, e._ff_group) AS _ff_group),
       len(e._ff_part."by") < len(sensitive) AND EXISTS (FROM _ff_rebuilt WHERE lacks_weight)
           AS is_rough
FROM _fair_rates('_ff_parted', false, min_share) AS e
LEFT JOIN query_table(today) AS t ON e._ff_part = t._ff_part
    AND _fair_fields(e._ff_group) IS NOT DISTINCT FROM _fair_fields(t._ff_group);

-- One row per group: its rates, its impact ratio, their intervals, and whether it could be chance.
-- With `over`, one per period and group.
CREATE OR REPLACE TEMP MACRO fair_audit(
    tbl, sensitive, label := NULL, favorable := NULL, prediction := NULL, weight := NULL,
    min_share := 0.01, reference := NULL, unknown := NULL, count := NULL, person := NULL,
    score := NULL, cutoff := NULL, "select" := NULL, "over" := NULL, period := NULL, risk := NULL
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, risk, cutoff, "select",
                        weight, count, person, NULL, "over", period, reference, unknown, NULL)
), _ff_rates AS (
    FROM _fair_rates('_ff_cells', coalesce(prediction, score, risk) IS NOT NULL, min_share)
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
    tbl, sensitive, label := NULL, favorable := NULL, prediction := NULL, weight := NULL,
    opportunity_gap := 0.1, unknown := NULL, count := NULL, person := NULL, score := NULL,
    cutoff := NULL, "select" := NULL, strata := NULL, risk := NULL
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, risk, cutoff, "select",
                        weight, count, person, strata, NULL, NULL, NULL, unknown, NULL)
), _ff_rates AS (FROM _fair_rates('_ff_cells', coalesce(prediction, score, risk) IS NOT NULL, 0)),
_ff_pairs AS (FROM _fair_pairs('_ff_rates', opportunity_gap)),
_ff_split AS (FROM _fair_stratified('_ff_cells')), _ff_strata AS (FROM _fair_strata('_ff_split')),
_ff_within AS (
    SELECT * EXCLUDE (_ff_part, _ff_p_differ)
    FROM _ff_pairs LEFT JOIN _fair_conditional('_ff_strata', 1e9) USING (unprivileged, privileged)
)
FROM query_table(if(strata IS NULL, '_ff_pairs', '_ff_within'))
ORDER BY disparate_impact, unprivileged, privileged;

-- The rows that fail a check, or with `every`, one row per measure and group. `baseline` is a
-- table, view or file that holds the result of an earlier `fair_audit`.
CREATE OR REPLACE TEMP MACRO fair_check(
    tbl, sensitive, label := NULL, favorable := NULL, prediction := NULL, weight := NULL,
    min_share := 0.01, reference := NULL, unknown := NULL, count := NULL, person := NULL,
    score := NULL, cutoff := NULL, "select" := NULL, strata := NULL, impact_ratio := 0.8,
    demographic_parity_difference := NULL, conditional_parity_difference := NULL,
    equal_opportunity_difference := NULL, predictive_equality_difference := NULL,
    average_odds_difference := NULL, equalized_odds_difference := NULL,
    predictive_parity_difference := NULL, baseline := NULL, min_rows := 0, significant := false,
    every := false, "intersect" := true, risk := NULL, adverse_ratio := NULL,
    equal_opportunity_ratio := NULL, predictive_equality_ratio := NULL
) AS TABLE
WITH _ff_cells AS (
    FROM _fair_cells_of(tbl, sensitive, label, favorable, prediction, score, risk, cutoff, "select",
                        weight, count, person, strata, NULL, NULL, reference, unknown,
                        if("intersect", 'combination', 'each'))
), _ff_rates AS (
    FROM _fair_rates('_ff_cells', coalesce(prediction, score, risk) IS NOT NULL, min_share)
), _ff_groups AS (FROM _fair_judged('_ff_rates', min_rows)),
_ff_split AS (FROM _fair_stratified('_ff_cells') WHERE strata IS NOT NULL),
_ff_today AS (FROM _ff_groups WHERE is_chosen AND _ff_part.undecided = ''),
_ff_unsaved AS (
    -- DuckDB 1 binds even a step that is not chosen, so it needs some table to read.
    SELECT unnest(_ff_group), n, n_missing, a.rate AS selection_rate, a.low AS selection_rate_low,
           a.high AS selection_rate_high
    FROM _ff_today
), _ff_earlier AS (
    FROM _fair_earlier(coalesce(baseline, '_ff_unsaved'), '_ff_today', sensitive,
                       if("intersect", 'combination', 'each'), unknown,
                       label || coalesce(prediction, score, risk) IS NOT NULL, min_share)
), _ff_limits AS MATERIALIZED (
    SELECT measure, given::DOUBLE AS "limit", significant AS significant FROM (VALUES
        ('impact_ratio', impact_ratio), ('adverse_ratio', adverse_ratio),
        ('equal_opportunity_ratio', equal_opportunity_ratio),
        ('predictive_equality_ratio', predictive_equality_ratio),
        ('demographic_parity_difference', demographic_parity_difference),
        ('conditional_parity_difference', conditional_parity_difference),
        ('equal_opportunity_difference', equal_opportunity_difference),
        ('predictive_equality_difference', predictive_equality_difference),
        ('average_odds_difference', average_odds_difference),
        ('equalized_odds_difference', equalized_odds_difference),
        ('predictive_parity_difference', predictive_parity_difference)
    ) AS _ff_given(measure, given)
    WHERE if(if(measure = 'adverse_ratio', given < 1, given NOT BETWEEN 0 AND 1),
             error('a limit must be between 0 and 1, and adverse_ratio 1 or more'), given IS NOT NULL)
), _ff_none AS (SELECT '' AS measure WHERE false),
_ff_conditional AS (FROM _fair_strata_checks('_ff_groups', '_ff_limits', '_ff_split')),
_ff_fallen AS (
    FROM _fair_baseline_checks('_ff_today', '_ff_earlier', true) WHERE CASE
        WHEN EXISTS (FROM _ff_today WHERE n_synthetic > 0)
            THEN error('a baseline compares real rows: check a view without the synthetic ones')
        WHEN weight IS NULL OR _ff_part NOT IN (SELECT _ff_part FROM _ff_earlier WHERE is_rough)
            THEN true
        WHEN "intersect" THEN false
        ELSE error('this baseline lacks its weights by each column alone: save it again') END
), _ff_checks AS (
    FROM _fair_ratio_checks('_ff_groups', '_ff_limits')
    UNION ALL BY NAME FROM _fair_gap_checks('_ff_groups', '_ff_limits')
    UNION ALL BY NAME
    FROM query_table(if(conditional_parity_difference IS NULL, '_ff_none', '_ff_conditional'))
    UNION ALL BY NAME FROM query_table(if(baseline IS NULL, '_ff_none', '_ff_fallen'))
), _ff_classes AS (
    SELECT _fair_outcome(_ff_prediction) AS "within", min(_ff_prediction::VARCHAR) AS _ff_spelled
    FROM _ff_cells GROUP BY ALL
), _ff_verdicts AS (
    SELECT v.* REPLACE (array_to_string("by", ', ') AS "by", _ff_spelled AS "within")
    FROM _fair_verdicts('_ff_checks', min_rows, _fair_tied('_ff_groups', "select", cutoff)) AS v
    LEFT JOIN _ff_classes USING ("within")
    UNION ALL BY NAME  -- An empty table must not pass for want of rows to fail.
    SELECT 'impact_ratio' AS measure, 0::BIGINT AS n, 'too few' AS status, true AS stops,
           'the table is empty' AS note
    FROM _ff_checks HAVING CASE WHEN NOT EXISTS (FROM _ff_groups) THEN true
                                WHEN count(*) = 0 THEN error('there is nothing to check') END
)
SELECT unnest(_ff_group), v.* EXCLUDE (_ff_group) FROM _ff_verdicts AS v
WHERE every OR v.stops
ORDER BY v.measure, v."by", v."within" NULLS FIRST, _ff_group;
