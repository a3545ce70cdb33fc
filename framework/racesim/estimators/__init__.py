"""Estimators: each turns trials into named estimates, and never sees the truth."""
