"""Gives a table the small files of a date that was still young when it was built."""

from dataclasses import replace


def split_files(lake, name):
    """Writes each of the table's files again as two."""
    table = lake.table(name)
    halves = [
        replace(lake, run_id=file.run_id).write(name, file.partition, half)
        for file in table.files()
        for rows in [lake.read(file)]
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :])
    ]
    lake.swap(table, table.files(), halves)
