"""How results are shown and saved: words, text tables, charts, pages and JSON."""
