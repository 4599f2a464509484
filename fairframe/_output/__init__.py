"""How results are shown and saved: one `Report`, its renderers, and stored JSON."""
