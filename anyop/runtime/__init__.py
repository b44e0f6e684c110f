"""The compiled model, on any backend: its inputs, its segments and their plans."""
