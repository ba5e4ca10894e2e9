"""One chart model and its painters."""
