"""Who trains each model, and who tests it."""
