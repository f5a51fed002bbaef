"""XGBoost's objects, files and dumps."""
