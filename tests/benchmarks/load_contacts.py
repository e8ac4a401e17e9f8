"""Put a clean CSV file into the contacts table as quickly as the database takes it.

The scan benchmark times what comes after loading, and a real import would take most of its run.
"""

import csv
import sys

import django


def main(path):
    django.setup()
    from django.db import connection, transaction

    from crm_merge.contacts.models import Contact

    with open(path, encoding="utf-8", newline="") as file, transaction.atomic():
        lines, blank, cursor = csv.reader(file), Contact(), connection.cursor()
        header = next(lines)
        others = [f for f in Contact._meta.concrete_fields if f.column not in (*header, "id")]
        defaults = [f.get_db_prep_save(f.pre_save(blank, True), connection) for f in others]
        born = header.index("birthdate")
        rows = ([*line[:born], line[born] or None, *line[born + 1 :], *defaults] for line in lines)
        columns = [*header, *(field.column for field in others)]
        table = f"{Contact._meta.db_table} ({', '.join(columns)})"
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            cursor.execute(f"ANALYZE {Contact._meta.db_table}")
        else:
            marks = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)


if __name__ == "__main__":
    main(sys.argv[1])
