"""Namespaces for the libraries that fall short of the standard, or that go beyond it.

Each module is imported only once an array of its library has turned up.
"""
