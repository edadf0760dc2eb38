"""A sandboxed process for one job: model requests, file tools and the repository map."""
