"""The one web front end, which the review app serves and the report freezes, and the figures.

The pages in `static/` draw what the functions in `views.VIEWS` return for a `scene.Scene`. `server`
answers them live, and `page` puts a bounded set of answers into one file with the pages.
"""
