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
    SELECT *, accuracy AS correct, coalesce(tpr.hits, 0) AS tp, coalesce(fpr.hits, 0) AS fp,
           coalesce(tpr.total, 0) - tp AS fn, coalesce(fpr.total, 0) - fp AS tn,
           -- Theil's benefit is 0 for a false negative, 2 for a false positive and otherwise 1.
           nullif(tp + tn + 2 * fp, 0) AS benefit, CASE WHEN NOT is_unknown THEN 1 END AS known
    FROM query_table(rates)
)
SELECT sum(base.hits) / nullif(sum(base.total), 0) AS base_rate,
       sum(selection.hits) / nullif(sum(selection.total), 0) AS selection_rate,
       _fair_least_of_most(known * selection.rate) AS demographic_parity_ratio,
       _fair_range(known * selection.rate) AS demographic_parity_difference,
       _fair_range(known * tpr.rate) AS equal_opportunity_difference,
       _fair_range(known * fpr.rate) AS predictive_equality_difference,
       _fair_range(known * (tpr.rate + fpr.rate)) / 2 AS average_odds_difference,
       _fair_range(known * ppv.rate) AS predictive_parity_difference,
       CASE WHEN equal_opportunity_difference + predictive_equality_difference IS NOT NULL THEN
           greatest(equal_opportunity_difference, predictive_equality_difference)
       END AS equalized_odds_difference,
       2 * ln(2) * sum(fp) / sum(benefit) - ln(sum(benefit) / sum(correct.total)) AS theil_index,
       weighted_avg(ln(benefit / correct.total), benefit) - ln(sum(benefit) / sum(correct.total))
           AS between_group_theil_index,
       sum(correct.hits) / nullif(sum(correct.total), 0) AS accuracy,
       sum(tp) / nullif(sum(tp + fp), 0) AS "precision", sum(tp) / nullif(sum(tp + fn), 0) AS recall,
       sum(tn) / nullif(sum(tn + fp), 0) AS specificity,
       (recall + specificity) / 2 AS balanced_accuracy,
       2 * sum(tp) / nullif(sum(2 * tp + fn + fp), 0) AS f1,
       (1 + beta ** 2) * sum(tp) / nullif(sum(tp + fp + beta ** 2 * (tp + fn)), 0) AS f_beta,
       _fair_least_of_most(known * tpr.rate) AS equal_opportunity_ratio,
       _fair_least_of_most(known * fpr.rate) AS predictive_equality_ratio
FROM _ff_outcomes;
