"""Files in and out: find them, read their cells, learn each column's type, and write safely."""
