"""Gives the columns of an open table their meaning: ids, times, labels, splits and features."""
