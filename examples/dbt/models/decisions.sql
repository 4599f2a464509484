SELECT month, sex, outcome = 'hired' AS hired, people FROM {{ ref('applications') }}
