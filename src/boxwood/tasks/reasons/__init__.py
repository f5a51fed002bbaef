"""Which of a row's values force its label?"""
