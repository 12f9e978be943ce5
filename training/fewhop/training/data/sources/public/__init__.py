"""The datasets that have a name: the public ones, which are downloaded, and the generated demos."""
