"""Which of the user's lines and functions are running."""
