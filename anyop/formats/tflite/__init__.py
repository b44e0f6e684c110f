"""TFLite flatbuffers to graphs."""
