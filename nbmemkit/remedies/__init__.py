"""The closed list of changes that a fix may make, each with its condition of safety, and the search among them."""
