"""Models that read the user–item graph."""
