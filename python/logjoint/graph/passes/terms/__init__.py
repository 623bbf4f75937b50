"""A log density as sums over rows, each made as cheap as its data allow."""
