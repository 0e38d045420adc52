"""Collections as people have them: folders, archives, tables and arrays.

`listing` turns a source into a table of images. It takes the source's files from `inventory`, the
splits and classes of folders from `layout`, and labels in tables from `labels`. `reading` then
fetches the listed images on a worker. Whatever depends on a format is in `formats`.
"""
