"""The `.memrec` format, the folder of automatic recordings, and mprof files."""
