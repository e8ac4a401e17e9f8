"""The exports that know which file each contact came from."""
