"""What Django's metadata says about a registered model."""
