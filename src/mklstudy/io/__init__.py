"""Convert a user's files to typed columns.

`formats` loads any file as a `Grid` of text cells, in which `layout` locates the `Table`. `features` infers the type of
each column, and `joining` concatenates the main table and its view files.
"""
