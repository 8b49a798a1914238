"""HTTP: the server, and the routes of `numafit serve`."""
