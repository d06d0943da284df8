"""The request and response models, and their conversion from and to JSON bytes."""
