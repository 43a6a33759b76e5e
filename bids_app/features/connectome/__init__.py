"""Connectomes: parcel signals, denoising and correlation."""
