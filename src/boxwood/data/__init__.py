"""The user's tables and options, and the boxes that follow from them."""
