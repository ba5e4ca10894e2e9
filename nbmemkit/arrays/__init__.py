"""Opening, rechunking and writing data."""
