"""The pages for reviewing duplicates. Views only parse input and call `actions` or `queries`."""
