"""More models of the host app, one module for each topic. Each has a `register()` function."""
