"""Plots and the HTML report, from a finished store."""
