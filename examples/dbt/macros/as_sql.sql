{# A value from a YAML file as a DuckDB literal. #}
{% macro as_sql(value) -%}
    {%- if value is string -%}
        '{{ value | replace("'", "''") }}'
    {%- elif value is mapping -%}
        { {%- for name, item in value.items() %}{{ as_sql(name) }}: {{ as_sql(item) }}{{ ", " if not loop.last }}{% endfor -%} }
    {%- elif value is iterable -%}
        [{% for item in value %}{{ as_sql(item) }}{{ ", " if not loop.last }}{% endfor %}]
    {%- else -%}
        {{ "NULL" if value is none else value }}
    {%- endif -%}
{%- endmacro %}
