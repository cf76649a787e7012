"""What each command does, as a public function with a result that shows itself."""
