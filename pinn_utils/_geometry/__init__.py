"""Regions on which terms hold, and the sampling of their points."""
