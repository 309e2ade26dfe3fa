"""Reading any input, one way: a source gives files, a file gives records, and a record becomes a row."""
