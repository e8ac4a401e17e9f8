"""What the `demo` command is made of."""
