"""ImageClassifier, its recipes, and the choice among them."""
