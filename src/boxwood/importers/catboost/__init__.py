"""CatBoost's models, with their category statistics."""
