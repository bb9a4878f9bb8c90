"""Reading logs and tables of attributes from files as people have them."""
