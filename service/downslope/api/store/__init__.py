"""What the service keeps on disk: immutable files, written atomically under a quota."""
