"""What a scan does, as phases that are each divided into parts. `order.py` lists them.

A part holds about `RECORDS_PER_PART` records at most, and passes what later parts need to them as
named pieces. A record is known by its position in primary key order. The sets that come out are
those that one process would find with the whole table in memory, however it is divided.
"""
