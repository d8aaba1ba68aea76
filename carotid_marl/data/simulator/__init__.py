"""Simulated B-mode images with exact walls."""
