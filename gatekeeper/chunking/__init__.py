"""Split documents into sentences and chunks that keep their source locations."""
