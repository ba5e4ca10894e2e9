"""All that is shown: the chart and its painters, text, HTML and exported files."""
