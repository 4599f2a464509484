-- An audit with no Python. From the root of a checkout:
--
--     duckdb -f examples/audit.sql

.read sql/fairframe.sql

CREATE TEMP VIEW adult AS FROM 'fairframe/datasets/adult.parquet';

-- Each group's rate of high incomes, and how it compares with the best-off large group's.
SELECT race, sex, n, selection_rate, impact_ratio, impact_ratio_low, impact_ratio_high
FROM fair_audit('adult', ['race', 'sex'], 'income', '>50K')
ORDER BY impact_ratio;

-- The rows that would give every group the same rate.
SELECT race, sex, add_favorable, add_unfavorable
FROM fair_plan('adult', ['race', 'sex'], 'income', '>50K');
