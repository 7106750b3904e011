"""Trains the object finder that ships. See docs/finder.md."""
