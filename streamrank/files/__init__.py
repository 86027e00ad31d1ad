"""Files in and out.

`source` opens a file. A container turns it into a `Table` of text cells, a layout finds the votes in that
table, and `votes` makes them events. JSON that already holds events goes through `events` instead.
Either way the result is a `Source`, which `loading` folds and `importing` appends to a log.
"""
