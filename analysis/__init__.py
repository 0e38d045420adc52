"""Questions asked of a source or of a finished store. Nothing here writes to a store."""
