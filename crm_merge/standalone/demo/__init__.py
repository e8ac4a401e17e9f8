"""The sample data, login and background worker of the `demo` command."""
