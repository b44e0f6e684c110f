"""The interfaces of other runtimes, for programs that were written against them."""
