"""Simulation and scores, for measuring a method against a known truth."""
