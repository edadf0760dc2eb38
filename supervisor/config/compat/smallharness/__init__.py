"""SmallHarness's files, which we only read."""
