name: hiring
profile: hiring
flags:
  send_anonymous_usage_stats: false
