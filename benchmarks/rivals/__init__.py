"""What a user would run in place of eigenlens. Nothing here imports eigenlens."""
