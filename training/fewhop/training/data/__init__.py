"""Reads graphs, and decides what training may see of them. Nothing here needs torch.

`sources` opens files, `columns` gives their columns a meaning, and `dataset` makes a graph of them.
The modules beside those split a graph's examples and fit the scaling of its inputs.
"""

from fewhop.core.errors import need_extra

need_extra("data", "duckdb", "pandas", "python_calamine", "scipy")
