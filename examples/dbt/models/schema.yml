models:
  - name: decisions
    data_tests:
      - fair:
          name: hiring_is_fair
          arguments:
            sensitive: [sex]
            label: hired
            count: people
            impact_ratio: 0.8
            min_rows: 30
