"""Named features of linked tables, such as `origin > departures: mean(dep_delay, 3h)`.

`definitions` says what a feature is, and `program` lays a plan of them out as arrays. `joins`,
`sorting` and `index` derive running sums from a segment, `windows` reads those, and `kernel` runs
a program.
"""
