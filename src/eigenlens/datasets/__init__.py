"""Find labelled files: folders, lists, splits and groups."""
