"""Methods that find schedules and prove little."""
