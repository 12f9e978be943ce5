"""Opens what users have: files and data frames as tables of text, arrays, and public sets."""
