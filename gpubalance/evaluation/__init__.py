"""Running methods, and measuring them against proven bounds."""
