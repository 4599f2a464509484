{# A dbt test fails if its query returns a row, and fair_check returns the rows that fail.
   Every argument goes to the option of fair_check that has its name. #}
{% test fair(model, sensitive) %}
SELECT * FROM fair_check(
    {{ as_sql(model | string) }}, {{ as_sql(sensitive) }}
    {%- for option, value in kwargs.items() %}, {{ adapter.quote(option) }} := {{ as_sql(value) }}{% endfor %}
)
{% endtest %}
