"""One module a public call: the call, its job and its result."""
