"""What every layer shares: errors, the chunk map, progress, feature matrices, saved state."""
