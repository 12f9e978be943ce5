"""What only a ranking needs in training.

`routes` lists the walks that could find candidates, and `walks` keeps the few that find the most.
`pairs` then turns each example into its candidates, which the usual models learn to tell apart.
`baselines` has the two simple rankings that a report compares those with.
"""
