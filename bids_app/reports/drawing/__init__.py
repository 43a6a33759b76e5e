"""Brains, grids and pictures, whatever they show."""
