"""What the owner of a collection has decided about its images and classes.

`record` keeps the decisions, `rules` says which of them are in force, `collection` lays them over a
commit and takes new ones, `applied` is what a commit remembers of them, and `table` reads and
writes them as a table.
"""
