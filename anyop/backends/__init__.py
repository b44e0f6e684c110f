"""The built-in backends, and the model runtime that all backends share."""
