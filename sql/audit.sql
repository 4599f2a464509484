-- The parts of an audit that only Python asks for. Groups go by number here.

-- The scan, for rows with a weight and a score. One row per distinct combination of `keys`.
CREATE OR REPLACE TEMP MACRO _fair_sums(tbl, keys) AS TABLE
SELECT COLUMNS(keys), count(*) AS _ff_n, fsum(weight) AS _ff_w, fsum(weight * weight) AS _ff_w2,
       fsum(weight * exact_score) AS _ff_score,
       min(exact_score) AS _ff_lowest, max(exact_score) AS _ff_highest
FROM query_table(tbl) GROUP BY ALL;

-- One row: the widest gaps between any two groups, and the performance over all of them.
-- Reads the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_summary(rates, beta) AS TABLE
WITH _ff_outcomes AS (
    SELECT *, coalesce(tpr.hits, 0) AS tp, coalesce(tpr.total - tpr.hits, 0) AS fn,
           coalesce(fpr.hits, 0) AS fp, coalesce(fpr.total - fpr.hits, 0) AS tn,
           -- Theil's benefit is 0 for a false negative, 2 for a false positive and otherwise 1.
           accuracy.hits + 2 * fp AS benefit
    FROM query_table(rates)
), _ff_totals AS (
    SELECT sum(base.hits) / nullif(sum(base.total), 0) AS base_rate,
           sum(selection.hits) / nullif(sum(selection.total), 0) AS selection_rate,
           min(selection.rate) / nullif(max(selection.rate), 0) AS demographic_parity_ratio,
           max(selection.rate) - min(selection.rate) AS demographic_parity_difference,
           max(tpr.rate) - min(tpr.rate) AS equal_opportunity_difference,
           max(fpr.rate) - min(fpr.rate) AS predictive_equality_difference,
           (max(tpr.rate + fpr.rate) - min(tpr.rate + fpr.rate)) / 2 AS average_odds_difference,
           max(ppv.rate) - min(ppv.rate) AS predictive_parity_difference,
           sum(tp) AS tp, sum(fn) AS fn, sum(fp) AS fp, sum(tn) AS tn,
           nullif(sum(accuracy.total), 0) AS total, nullif(sum(benefit), 0) AS benefits,
           sum(benefit * ln(nullif(benefit, 0) / accuracy.total)) AS spread
    FROM _ff_outcomes
)
SELECT * EXCLUDE (tp, fn, fp, tn, total, benefits, spread),
       greatest(equal_opportunity_difference, predictive_equality_difference)
           AS equalized_odds_difference,
       2 * ln(2) * fp / benefits - ln(benefits / total) AS theil_index,
       spread / benefits - ln(benefits / total) AS between_group_theil_index,
       (tp + tn) / total AS accuracy,
       tp / nullif(tp + fp, 0) AS "precision",
       tp / nullif(tp + fn, 0) AS recall,
       tn / nullif(tn + fp, 0) AS specificity,
       (recall + specificity) / 2 AS balanced_accuracy,
       2 * tp / nullif(2 * tp + fn + fp, 0) AS f1,
       (1 + beta ** 2) * tp / nullif((1 + beta ** 2) * tp + beta ** 2 * fn + fp, 0) AS f_beta
FROM _ff_totals;

---------------------------------------------------------------------------------------- Strata

-- One row per stratum and group. Reads cells(_ff_group, stratum, selected) and their counts.
CREATE OR REPLACE TEMP MACRO _fair_strata(cells) AS TABLE
WITH _ff_trials AS (SELECT *, stratum AS measure, selected AS hit FROM query_table(cells))
SELECT _ff_group, measure AS stratum, share.n AS n, share.rate AS selection_rate,
       share.rate - max(share.rate) OVER (PARTITION BY measure) AS demographic_parity_difference,
       share.low AS selection_rate_low, share.high AS selection_rate_high, share.total AS total
FROM _fair_shares('_ff_trials');

-- One row per ordered pair of groups that share a stratum: the differences within the strata,
-- averaged with Mantel and Haenszel's weights. Reads the rows of `_fair_strata`.
CREATE OR REPLACE TEMP MACRO _fair_conditional(strata) AS TABLE
SELECT u._ff_group AS unprivileged, p._ff_group AS privileged,
       weighted_avg(u.selection_rate - p.selection_rate, u.total * p.total / (u.total + p.total))
           AS conditional_parity_difference
FROM query_table(strata) AS u JOIN query_table(strata) AS p USING (stratum)
WHERE u._ff_group <> p._ff_group AND u.total > 0 AND p.total > 0
GROUP BY ALL;

---------------------------------------------------------------------------------------- Scores
-- These read cells(_ff_group, favorable, score) and their counts. `score` is the top of a narrow
-- step of scores, and _ff_score is the weighted sum of the exact ones.

-- One row per group and tenth of the range from 0 to 1. None unless the scores lie in that range.
CREATE OR REPLACE TEMP MACRO _fair_calibration(cells) AS TABLE
SELECT _ff_group, greatest(ceil(round(score * 10, 12)), 1) / 10 AS score_up_to,
       sum(_ff_n)::BIGINT AS n, fsum(_ff_score) / fsum(_ff_w) AS mean_score,
       fsum(_ff_w * favorable::INT) / fsum(_ff_w) AS base_rate, fsum(_ff_w) AS total
FROM query_table(cells)
WHERE favorable IS NOT NULL AND _ff_w > 0
    AND (SELECT min(score) >= 0 AND max(score) <= 1 FROM query_table(cells))
GROUP BY ALL;

-- One row per group: how well its scores rank and predict, and how often they beat the median.
CREATE OR REPLACE TEMP MACRO _fair_scores(cells, min_share) AS TABLE
WITH _ff_steps AS (
    SELECT _ff_group, score, fsum(_ff_w) AS w, fsum(_ff_score) AS points,
           sum(_ff_n * (NOT _ff_synthetic)::INT) AS n_people,
           coalesce(fsum(_ff_w) FILTER (favorable), 0) AS p,
           coalesce(fsum(_ff_w) FILTER (NOT favorable), 0) AS u
    FROM query_table(cells) GROUP BY ALL
), _ff_ranked AS (
    SELECT *, sum(u) OVER (PARTITION BY _ff_group ORDER BY score) - u / 2 AS beaten,
           round(sum(w) OVER (ORDER BY score) / sum(w) OVER (), 12) AS reached
    FROM _ff_steps
), _ff_trials AS (
    SELECT *, 0 AS measure, score > (SELECT min(score) FROM _ff_ranked WHERE reached >= 0.5) AS hit
    FROM query_table(cells)
), _ff_totals AS (
    SELECT _ff_group, sum(n_people) AS n_people, sum(points) / nullif(sum(w), 0) AS mean_score,
           sum(p * beaten) / nullif(sum(p) * sum(u), 0) AS auc
    FROM _ff_ranked GROUP BY ALL
), _ff_errors AS (
    SELECT _ff_group, weighted_avg(abs(mean_score - base_rate), total) AS calibration_error
    FROM _fair_calibration(cells) GROUP BY ALL
), _ff_scoring AS (
    SELECT *, share AS a
    FROM _ff_totals JOIN _fair_shares('_ff_trials') USING (_ff_group)
    LEFT JOIN _ff_errors USING (_ff_group)
)
SELECT _ff_group, mean_score, auc, calibration_error,
       a.rate AS scoring_rate, versus.ratio AS scoring_ratio,
       a.low AS scoring_rate_low, a.high AS scoring_rate_high
FROM _fair_against_best('_ff_scoring', min_share);

---------------------------------------------------------------------------- Beyond the groups

-- One row per subgroup, against everyone else. Reads the trials of `_fair_shares`, in which the
-- measure is whether a row is inside the subgroup. `tests` is how many could have been picked.
CREATE OR REPLACE TEMP MACRO _fair_subgroups(trials, tests) AS TABLE
WITH _ff_sides AS (
    SELECT _ff_group, any_value(share) FILTER (measure) AS a, any_value(share) FILTER (NOT measure) AS b
    FROM _fair_shares(trials) GROUP BY ALL
)
SELECT _ff_group, a.n AS n, a.rate AS rate, b.rate AS rate_elsewhere, versus.ratio AS ratio,
       _fair_adjusted(versus.p_value, tests) AS p_adjusted
FROM _fair_compared('_ff_sides');
