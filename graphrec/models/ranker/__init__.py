"""The two-stage model: members nominate items, and a small network orders them."""
