"""Finds a plan of named features for a task on linked tables.

`terms` and `places` list what could be measured and where, `candidates` puts the two together and
names the results, and `search` keeps the few that boosted trees find useful and that are cheap.
"""
