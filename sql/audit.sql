-- The parts of an audit that only Python asks for. Groups go by number here.

-- The scan, for rows with a weight and a score. One row per distinct combination of `keys`.
CREATE OR REPLACE TEMP MACRO _fair_sums(tbl, keys) AS TABLE
SELECT COLUMNS(keys), count(*) AS _ff_n, fsum(weight) AS _ff_w, fsum(weight * weight) AS _ff_w2,
       fsum(weight * exact_score) AS _ff_score,
       min(exact_score) AS _ff_lowest, max(exact_score) AS _ff_highest
FROM query_table(tbl) GROUP BY ALL;

-- The highest value less the lowest. With fewer than two there is no gap to speak of.
CREATE OR REPLACE TEMP MACRO _fair_range(v) AS CASE WHEN count(v) > 1 THEN max(v) - min(v) END;

CREATE OR REPLACE TEMP MACRO _fair_least_of_most(v) AS
    CASE WHEN count(v) > 1 THEN min(v) / nullif(max(v), 0) END;

-- One row: the widest gaps between any two known groups, and the performance over everyone.
-- Reads the rows of `_fair_rates`.
CREATE OR REPLACE TEMP MACRO _fair_summary(rates, beta) AS TABLE
WITH _ff_outcomes AS (
    SELECT *, coalesce(tpr.hits, 0) AS tp, coalesce(tpr.total - tpr.hits, 0) AS fn,
           coalesce(fpr.hits, 0) AS fp, coalesce(fpr.total - fpr.hits, 0) AS tn,
           -- Theil's benefit is 0 for a false negative, 2 for a false positive and otherwise 1.
           tp + tn + 2 * fp AS benefit, CASE WHEN NOT is_unknown THEN 1 END AS known
    FROM query_table(rates)
), _ff_totals AS (
    SELECT sum(base.hits) / nullif(sum(base.total), 0) AS base_rate,
           sum(selection.hits) / nullif(sum(selection.total), 0) AS selection_rate,
           _fair_least_of_most(known * selection.rate) AS demographic_parity_ratio,
           _fair_range(known * selection.rate) AS demographic_parity_difference,
           _fair_range(known * tpr.rate) AS equal_opportunity_difference,
           _fair_range(known * fpr.rate) AS predictive_equality_difference,
           _fair_range(known * (tpr.rate + fpr.rate)) / 2 AS average_odds_difference,
           _fair_range(known * ppv.rate) AS predictive_parity_difference,
           _fair_least_of_most(known * tpr.rate) AS _ff_tpr,
           _fair_least_of_most(known * fpr.rate) AS _ff_fpr,
           sum(accuracy.hits) AS n_right,
           sum(tp) AS tp, sum(fn) AS fn, sum(fp) AS fp, sum(tn) AS tn,
           nullif(sum(accuracy.total), 0) AS total, nullif(sum(benefit), 0) AS benefits,
           sum(benefit * ln(nullif(benefit, 0) / accuracy.total)) AS spread
    FROM _ff_outcomes
)
SELECT * EXCLUDE (tp, fn, fp, tn, total, benefits, spread, n_right, _ff_tpr, _ff_fpr),
       CASE WHEN equal_opportunity_difference + predictive_equality_difference IS NOT NULL THEN
           greatest(equal_opportunity_difference, predictive_equality_difference)
       END AS equalized_odds_difference,
       2 * ln(2) * fp / benefits - ln(benefits / total) AS theil_index,
       spread / benefits - ln(benefits / total) AS between_group_theil_index,
       n_right / total AS accuracy,
       tp / nullif(tp + fp, 0) AS "precision",
       tp / nullif(tp + fn, 0) AS recall,
       tn / nullif(tn + fp, 0) AS specificity,
       (recall + specificity) / 2 AS balanced_accuracy,
       2 * tp / nullif(2 * tp + fn + fp, 0) AS f1,
       (1 + beta ** 2) * tp / nullif((1 + beta ** 2) * tp + beta ** 2 * fn + fp, 0) AS f_beta,
       _ff_tpr AS equal_opportunity_ratio, _ff_fpr AS predictive_equality_ratio
FROM _ff_totals;

---------------------------------------------------------------------------------------- Scores
-- These read the cells of `_fair_rates`, split further by `score`, the top of a narrow step of
-- scores. _ff_score is the weighted sum of the exact ones.

-- One row per group and step, with the weights of its favorable and unfavorable rows, `p` and `u`.
CREATE OR REPLACE TEMP MACRO _fair_score_steps(cells) AS TABLE
SELECT _ff_group, score, sum(_ff_n) FILTER (favorable IS NOT NULL) AS n, fsum(_ff_w) AS w,
       fsum(_ff_score) AS points, fsum(_ff_score) FILTER (favorable IS NOT NULL) AS labelled_points,
       coalesce(fsum(_ff_w) FILTER (favorable), 0) AS p,
       coalesce(fsum(_ff_w) FILTER (NOT favorable), 0) AS u,
       coalesce(fsum(_ff_w2) FILTER (favorable), 0) AS p2,
       coalesce(fsum(_ff_w2) FILTER (NOT favorable), 0) AS u2
FROM query_table(cells) GROUP BY ALL;

-- One row per group and tenth of its rows, by score. None unless the scores lie from 0 to 1.
CREATE OR REPLACE TEMP MACRO _fair_calibration(cells) AS TABLE
WITH _ff_placed AS (
    SELECT *, floor(round(10 * (sum(p + u) OVER (own ORDER BY score) - p - u)
                          / sum(p + u) OVER own, 9)) AS tenth
    FROM _fair_score_steps(cells)
    WHERE p + u > 0 AND (SELECT min(score) >= 0 AND max(score) <= 1 FROM query_table(cells))
    WINDOW own AS (PARTITION BY _ff_group)
)
SELECT _ff_group, max(score) AS score_up_to, sum(n)::BIGINT AS n,
       fsum(labelled_points) / fsum(p + u) AS mean_score, fsum(p) / fsum(p + u) AS base_rate,
       fsum(p + u) AS total
FROM _ff_placed GROUP BY _ff_group, tenth;

-- One row per group: how well its scores rank and predict. The AUC has DeLong's variance, and its
-- interval is taken on the logit scale, where it stays between 0 and 1.
CREATE OR REPLACE TEMP MACRO _fair_scores(cells) AS TABLE
WITH _ff_ranked AS (
    SELECT *, (sum(u) OVER (grp ORDER BY score) - u / 2) / nullif(sum(u) OVER grp, 0) AS beats,
           (sum(p) OVER (grp ORDER BY score DESC) - p / 2) / nullif(sum(p) OVER grp, 0) AS is_beaten
    FROM _fair_score_steps(cells) WINDOW grp AS (PARTITION BY _ff_group)
), _ff_centered AS (
    SELECT *, sum(p * beats) OVER whole / nullif(sum(p) OVER whole, 0) AS area
    FROM _ff_ranked WINDOW whole AS (PARTITION BY _ff_group)
), _ff_spread AS (
    SELECT _ff_group, sum(points) / nullif(sum(w), 0) AS mean_score, max(area) AS auc,
           sum(p2 * (beats - area) ** 2) / nullif(sum(p) ** 2 - sum(p2), 0)
               + sum(u2 * (is_beaten - area) ** 2) / nullif(sum(u) ** 2 - sum(u2), 0) AS variance
    FROM _ff_centered GROUP BY _ff_group
), _ff_totals AS (
    SELECT _ff_group, mean_score, auc,
           auc / (auc + (1 - auc) * stretch) AS auc_low, auc / (auc + (1 - auc) / stretch) AS auc_high
    FROM (SELECT *, CASE WHEN variance > 0 AND auc > 0 AND auc < 1 THEN
                        exp(least(1.959963984540054 * sqrt(variance) / auc / (1 - auc), 30))
                    END AS stretch FROM _ff_spread)
), _ff_errors AS (
    SELECT _ff_group, weighted_avg(abs(mean_score - base_rate), total) AS calibration_error
    FROM _fair_calibration(cells) GROUP BY ALL
)
FROM _ff_totals LEFT JOIN _ff_errors USING (_ff_group);

---------------------------------------------------------------------------- Beyond the groups

-- One row per subgroup, against everyone else. Reads the trials of `_fair_shares`, in which the
-- measure is whether a row is inside the subgroup. `tests` is how many could have been picked.
CREATE OR REPLACE TEMP MACRO _fair_subgroups(trials, tests) AS TABLE
WITH _ff_sides AS (
    SELECT _ff_group, any_value(share) FILTER (measure) AS a,
           any_value(share) FILTER (NOT measure) AS b
    FROM _fair_shares(trials, ['_ff_group', 'measure']) GROUP BY ALL
)
SELECT _ff_group, a.n AS n, a.rate AS rate, b.rate AS rate_elsewhere, versus.ratio AS ratio,
       _fair_adjusted(versus.p_value, tests) AS p_adjusted
FROM _fair_compared('_ff_sides');
