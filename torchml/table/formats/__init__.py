"""One reader for each file format, from bytes to named columns of cells."""
