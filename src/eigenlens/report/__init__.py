"""What the commands compute and draw: scores, suspect labels, scene maps, figures, the HTML page."""
