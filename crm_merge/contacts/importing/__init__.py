"""Reading contacts from files: `csv_file`, `table`, `columns`, `survey`, `records`, `store`."""
