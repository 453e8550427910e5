"""Schedulers that run plain Python."""
