"""Frames to walls: locate the artery, place the agents' keypoints, and follow it."""
