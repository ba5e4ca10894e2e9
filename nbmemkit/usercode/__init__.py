"""The user's code as text: its statements, its calls, what those do, and edits to them."""
