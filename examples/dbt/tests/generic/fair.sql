{# A dbt test fails if its query returns a row, and fair_check returns the rows that fail.
   Every argument goes to the option of fair_check that has its name. With dbt's `where`,
   the model is a subquery, so it is given a name first. #}
{% test fair(model, sensitive) %}
WITH tested_rows AS (SELECT * FROM {{ model }})
SELECT * FROM fair_check(
    'tested_rows', {{ as_sql(sensitive) }}
    {%- for option, value in kwargs.items() %}, {{ adapter.quote(option) }} := {{ as_sql(value) }}{% endfor %}
)
{% endtest %}
