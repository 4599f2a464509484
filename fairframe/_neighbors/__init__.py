"""Exact nearest neighbours in Gower distance: columns, to points, to leaves, to neighbours."""
