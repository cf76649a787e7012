"""Find labelled files; decode, scale and resize them."""
