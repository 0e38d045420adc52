"""The store: commits, packs and arrays, their format, and their upkeep."""
