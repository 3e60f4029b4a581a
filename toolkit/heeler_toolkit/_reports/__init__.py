"""Results, and the ways of showing them."""
