"""The estimators that take images, with their recipes and the selection among them."""
