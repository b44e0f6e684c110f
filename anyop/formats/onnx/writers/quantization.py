"""Quantize and Dequantize."""
