"""Which inputs a question is about: the options, their one parser, and the `Region` that they describe."""
