"""Tracks and groups: sampling crops, linking tracks and sorting crops into people."""
