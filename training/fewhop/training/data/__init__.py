"""Reads graphs, and decides what training may see of them. Nothing here needs torch.

`sources` opens files, `columns` gives their columns a meaning, and `dataset` makes a graph of them.

A line of a file of labels becomes a training example in these steps:

1. Read: `dataset.graph_toml.labels` finds the label's row, its example's time and the time at which
   it became known. `example_times.split_by_time` gives it a split.
2. Store: `core.graph.building` puts the labels in the snapshot beside the rows, since a label
   that is known is an input for later examples. `core.graph.temporal.label_times` says from when.
   `Snapshot.examples` gives them back as `Examples`.
3. Divide: `splits.make_splits` makes the `TrainData` that models learn from, which has no test
   example's label, and the `EvalData` that they are scored on.
4. Scale: `scaling` fits each column's inputs on the rows that training may see.
5. Encode: an encoder makes a network's inputs from an example's seed, as it does in a server. It
   reads no row and no label from after the seed's time, which `core.encoders.temporal.summaries`
   sees to. The task's kind turns the label into the network's target.

A task that has a query skips steps 1 and 2: `queries` derives its labels from the graph's rows.
In a plain graph each node is an example, and step 3 hides whole nodes in place of a future.
"""

from fewhop.core.errors import need_extra

need_extra("data", "duckdb", "pandas", "python_calamine", "scipy")
