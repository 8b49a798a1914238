"""The extender's verbs, and the background work that keeps their answers true."""
