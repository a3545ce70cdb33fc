"""Emissions: what a state's responses look like."""
