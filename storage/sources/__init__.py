"""Collections as people have them: folders, archives, tables and arrays."""
