"""Table files: each format gives blocks of columns, and `reading` makes one table of them."""
