"""How a release really did, on labels that came later. Nothing here needs torch.

`sources` reads the `labels`, and pairs them with answers as `cases`. From there, `evaluation` has a
`judge` work out the `figures` that `tables` and `page` show, and `threshold` fits new thresholds.
"""
