"""Each container reads one kind of file into a `Table`."""
