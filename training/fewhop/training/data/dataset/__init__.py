"""A dataset is a graph read for training. This reads, inspects, exports and merges one."""
