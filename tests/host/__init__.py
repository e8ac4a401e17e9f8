"""A host project with every awkward kind of model."""
