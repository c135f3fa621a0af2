"""Presentation only: plots, HTML, JUnit and Markdown."""
