"""The built-in backends, one folder or file each."""
