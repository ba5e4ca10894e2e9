"""Plain data: sizes, timelines, findings and errors. No third-party imports."""
