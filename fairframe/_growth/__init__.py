"""How new rows are made: blocks, the methods that grow them, and their assembly."""
