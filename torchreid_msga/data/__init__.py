"""Data sets, views, sampler and data manager."""
