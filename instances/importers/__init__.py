"""Instances from traces and logs."""
