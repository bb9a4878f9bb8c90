"""Kinds of event, attributes and new items."""
