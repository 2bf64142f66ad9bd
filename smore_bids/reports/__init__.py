"""The participant's page and the group level, built from what runs left on disk. They need no torch."""
