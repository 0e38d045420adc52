"""One module for each format in which a collection can come."""
