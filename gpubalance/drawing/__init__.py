"""What all figures share, and the picture that a comparison or a front shows of itself."""
