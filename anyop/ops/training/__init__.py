"""What training needs: backward ops, and normalisations that return their statistics.

A backward op takes `dy`, the gradient of a forward op's result, and gives those of its operands.
All are formulas over the forward ops, and so run on each backend's kernels for those.
"""
