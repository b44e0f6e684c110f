"""Kernel generators. They write loops and know nothing of ops or graphs."""
