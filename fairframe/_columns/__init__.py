"""What each column is for: a number, a category or an identifier."""
