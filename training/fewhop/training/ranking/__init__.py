"""What only a ranking needs in training.

`routes` lists the walks that could find candidates, and `walks` keeps the few that find the most.
`pairs` then turns each example into its candidates, and `plan` has the first of their features.
`figures` measures the lists for the report, beside the two simple rankings of `baselines`.
"""
