{{ config(materialized='table') }}

SELECT month, sex, n, selection_rate, impact_ratio, impact_ratio_low, impact_ratio_high, shortfall
FROM fair_audit('{{ ref("decisions") }}', ['sex'], 'hired', count := 'people', over := 'month')
