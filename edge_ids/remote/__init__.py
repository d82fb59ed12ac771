"""Running a bundle's own program elsewhere: over ssh, or under QEMU."""
