"""The conformance suite: cases for every op, their oracles, and the means to judge a backend."""
