"""The jobs behind nearest examples, and what makes those fit to be given as advice."""
