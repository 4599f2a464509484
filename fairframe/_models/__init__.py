"""Models trained on a table: to compare mitigations, and to tune one."""
