"""The searches for a model made of trees."""
