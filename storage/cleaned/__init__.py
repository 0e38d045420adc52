"""Writing a cleaned collection. It never replaces a file, and appears only once it is whole."""
