"""Code that runs on workers and schedulers. It travels there as source; see ../shipping.py."""
