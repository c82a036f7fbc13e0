"""`podkeel scan`: how a live cluster is really spread, and what holds its nodes."""
