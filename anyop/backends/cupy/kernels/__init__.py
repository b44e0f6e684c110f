"""CUDA C: the templates that schedule the work, and the generated structs that specialise them."""
