"""One small module for each place where workers can run."""
