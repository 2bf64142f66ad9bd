"""A BIDS dataset's images, the tasks planned for its sessions, and the store of results."""
