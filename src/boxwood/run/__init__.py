"""Runs a job over blocks of rows, and keeps what it finishes."""
