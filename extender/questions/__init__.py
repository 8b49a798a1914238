"""What `explain` and `plan` are asked: from a user's names and manifests to an answer."""
