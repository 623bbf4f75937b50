"""Fewer and quicker exponentials and logarithms."""
