"""The pages for people who review duplicates: thin fronts on `actions` and `queries`."""
