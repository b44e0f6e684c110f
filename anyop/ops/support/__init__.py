"""Helpers that several families of ops share. Nothing here is public or a registered op."""
