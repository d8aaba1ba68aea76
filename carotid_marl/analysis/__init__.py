"""Walls to numbers, whoever drew the walls. Pure NumPy, and no files."""
