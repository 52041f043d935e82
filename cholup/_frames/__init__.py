"""`cholup.frames`: checks a request, reads and orders a table's columns, and hands them to the rolling kernel."""
