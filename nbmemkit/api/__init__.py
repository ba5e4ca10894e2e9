"""The facade that wires the other folders together."""
