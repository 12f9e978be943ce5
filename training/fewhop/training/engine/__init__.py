"""Fits a network: the loop, its inputs, checkpoints, calibration and tuning."""
