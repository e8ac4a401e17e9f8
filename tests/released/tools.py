import csv
import shutil
import sqlite3
from contextlib import closing


def open_release(release, folder, sql=""):
    shutil.copytree(release, folder, dirs_exist_ok=True)
    (folder / "data").mkdir()
    with closing(sqlite3.connect(folder / "data" / "db.sqlite3")) as database:
        database.executescript((release / "database.sql").read_text(encoding="utf-8") + sql)


def records(path, key="external_id"):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}
