"""How a release really did, on labels that came later. Nothing here needs torch."""
