"""Reading contacts from files. `importer` calls the steps in order."""
