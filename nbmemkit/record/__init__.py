"""The sampler process and the journal that it writes."""
