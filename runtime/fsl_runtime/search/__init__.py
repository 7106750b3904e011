"""Finds and names the things in a cluttered frame."""
