"""The low-rank transform paper's table and figures, clustering, and both papers joined."""
