"""What the commands compute and draw: scores, suspect labels, maps, figures and the report."""
