"""What audits and gaps share: which groups are compared, and what passes."""
