"""Local rules, which the builder applies to each node as it is made."""
