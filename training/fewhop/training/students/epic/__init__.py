"""EPIC: a shallow GNN, and the bound that limits the search for its depth."""
