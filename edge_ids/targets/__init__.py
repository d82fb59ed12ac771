"""Each kind of bundle, and the one function that builds, checks and seals them all."""
