"""The other libraries, each at its best. They read the arrays of ``sides.rows_file``."""
