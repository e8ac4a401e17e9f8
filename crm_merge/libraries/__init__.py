"""What popular Django libraries need of a merge, where no general mechanism can tell."""
