"""From a static graph to kernel launches on one arena, for any backend that generates kernels.

Such a backend subclasses `Schedule`, and gives it a table of `Lowering`s. The planner does the
rest: views, fusion, writing in place, and falling back on portable bodies.
"""
