"""One file for each public function on one instance."""
