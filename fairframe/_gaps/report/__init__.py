"""The gaps as sentences, tables and a page. Each is made from measures that are safe to show."""
