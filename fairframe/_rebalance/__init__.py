"""From a plan to new rows: subgroups are cut into blocks, and a method grows each block."""
