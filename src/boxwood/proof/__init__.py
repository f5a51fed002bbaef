"""Certificates: their checker, which shares no code with the search, and their writer."""
