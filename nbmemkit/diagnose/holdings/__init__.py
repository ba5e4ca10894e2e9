"""What holds memory now."""
