"""One process for one job: the turn loop, providers, file tools, and the sandbox."""
