"""What is predicted, and how predictions of it are scored."""
